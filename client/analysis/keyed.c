#include "client/analysis/keyed.h"

#include <stdio.h>
#include <string.h>

void exit_out_of_memory(void)
{
	fputs("profctl: out of memory\n  select less, with --since, --until or --pid\n", stderr);
	exit(EXIT_FAILURE);
}

void keyed_deinit(void *table)
{
	tally copy;
	memcpy(&copy, table, sizeof(copy));
	free(copy.items);
	id_map_deinit(&copy.index);
	memset(table, 0, sizeof(copy));
}

// qsort_r() takes its arguments in a different order on each system.
static _Thread_local size_t sort_offset;

static int compare_rows(const void *left, const void *right)
{
	int64_t a, b;
	memcpy(&a, (const char *)left + sort_offset, sizeof(a));
	memcpy(&b, (const char *)right + sort_offset, sizeof(b));
	if (a != b)
		return a > b ? -1 : 1;
	uint64_t left_key = *(const uint64_t *)left, right_key = *(const uint64_t *)right;
	return (left_key > right_key) - (left_key < right_key);
}

void keyed_sort(void *rows, size_t count, size_t row_size, size_t member_offset)
{
	sort_offset = member_offset;
	if (count)
		qsort(rows, count, row_size, compare_rows);
}

// Address ranges with a value each: filled in any order, then searched.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

struct range {
	uint64_t start, end;
	const char *name;
	uint64_t value;
};

// A zeroed table is empty.
struct range_table {
	ARRAY(struct range) ranges;
	size_t sorted_count;
};

void range_table_deinit(struct range_table *table);

// Leaves out a range that there is no memory for: that costs only its name.
void range_table_add(struct range_table *table, struct range range);
void range_table_add_all(struct range_table *table, const struct range_table *other);

// Orders the ranges by their starts. Searches do this themselves.
void range_table_sort(struct range_table *table);

// Gives the range that starts last at or before `address`, wherever it ends, or NULL. Ranges with
// the same start come just before it, in the order in which they were added.
const struct range *range_table_floor(struct range_table *table, uint64_t address);

// Gives the innermost range that holds `address`, or NULL.
const struct range *range_table_find(struct range_table *table, uint64_t address);

// The neighbours of a range that a search gave, or NULL.
const struct range *range_table_previous(const struct range_table *table,
					 const struct range *range);
const struct range *range_table_next(const struct range_table *table, const struct range *range);

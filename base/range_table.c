#include "base/range_table.h"

#include <string.h>

#include "base/cleanup.h"

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)
// How many ranges can lie between an address and the start of one that encloses it.
#define NESTED_MAX 64

void range_table_deinit(struct range_table *table)
{
	free(table->ranges.items);
	*table = (struct range_table){ 0 };
}

void range_table_add(struct range_table *table, struct range range)
{
	(void)ARRAY_PUSH(&table->ranges, range);
}

void range_table_add_all(struct range_table *table, const struct range_table *other)
{
	(void)ARRAY_RESERVE(&table->ranges, table->ranges.count + other->ranges.count);
	for (size_t i = 0; i < other->ranges.count; i++)
		range_table_add(table, other->ranges.items[i]);
}

static void sort_by_digit(const struct range *from, struct range *to, size_t count, unsigned shift)
{
	size_t places[DIGIT_MASK + 2] = { 0 };
	for (size_t i = 0; i < count; i++)
		places[(from[i].start >> shift & DIGIT_MASK) + 1]++;
	for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
		places[digit] += places[digit - 1];
	for (size_t i = 0; i < count; i++)
		to[places[from[i].start >> shift & DIGIT_MASK]++] = from[i];
}

// A radix sort: with qsort(), sorting is most of the time that a large library takes to load.
void range_table_sort(struct range_table *table)
{
	size_t count = table->ranges.count;
	if (table->sorted_count == count)
		return;
	uint64_t varying_bits = 0;
	bool in_order = true;
	for (size_t i = 1; i < count; i++) {
		const struct range *range = &table->ranges.items[i];
		varying_bits |= range[-1].start ^ range->start;
		in_order &= range[-1].start <= range->start;
	}
	if (!in_order) {
		AUTO_FREE struct range *spare = calloc(count, sizeof(*spare));
		if (!spare)
			return;
		for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
			if (!(varying_bits >> shift & DIGIT_MASK))
				continue;
			struct range *unsorted = table->ranges.items;
			sort_by_digit(unsorted, spare, count, shift);
			table->ranges.items = spare;
			spare = unsorted;
		}
		table->ranges.capacity = count;
	}
	table->sorted_count = count;
}

const struct range *range_table_floor(struct range_table *table, uint64_t address)
{
	range_table_sort(table);
	size_t low = 0, high = table->sorted_count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->ranges.items[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &table->ranges.items[low - 1] : NULL;
}

const struct range *range_table_find(struct range_table *table, uint64_t address)
{
	const struct range *range = range_table_floor(table, address);
	for (int i = 0; range && i < NESTED_MAX; i++, range = range_table_previous(table, range))
		if (address < range->end)
			return range;
	return NULL;
}

const struct range *range_table_previous(const struct range_table *table, const struct range *range)
{
	return range > table->ranges.items ? range - 1 : NULL;
}

const struct range *range_table_next(const struct range_table *table, const struct range *range)
{
	return range + 1 < table->ranges.items + table->sorted_count ? range + 1 : NULL;
}

// Sums the pieces inside a slice: by habit for tables, and by thread and CPU for pictures.
#include <string.h>

#include "client/analysis/index/internal.h"

struct open_cell {
	struct cell cell;
	uint32_t lane;
	uint32_t next_bucket;
	uint32_t thread;
	uint8_t shade;
	bool runs;
};

struct open_lane {
	uint32_t owner; // a thread or a CPU
	shades bins[SLICE_BINS + 1];
};

struct open_cpu {
	struct open_lane lane;
	struct vote leaders[SLICE_BINS + 1];
};

struct summer {
	// Each holds 1 + a place in the list below it, and is zero between slices.
	ARRAY(uint32_t) cell_numbers, lane_numbers, cpu_numbers;
	ARRAY(struct open_cell) cells;
	ARRAY(struct open_lane) lanes;
	ARRAY(struct open_cpu) cpus;
	ARRAY(uint16_t) buckets, entries;
};

void summer_destroy(struct summer *summer)
{
	if (!summer)
		return;
	free(summer->cell_numbers.items);
	free(summer->lane_numbers.items);
	free(summer->cpu_numbers.items);
	free(summer->cells.items);
	free(summer->lanes.items);
	free(summer->cpus.items);
	free(summer->buckets.items);
	free(summer->entries.items);
	free(summer);
}

void slice_deinit(struct slice *slice)
{
	free(slice->crossing.items);
	free(slice->inside.items);
	free(slice->cells.items);
	free(slice->entries.items);
	free(slice->threads.items);
	free(slice->cpus.items);
	free(slice->totals);
}

static void *allocate(size_t count, size_t size)
{
	void *items = calloc(count ?: 1, size);
	if (!items)
		exit_out_of_memory();
	return items;
}

// There are many slices, so their arrays have no room to spare.
#define ALLOCATE(array, number) \
	((array)->items =       \
		 allocate((array)->count = (array)->capacity = (number), sizeof(*(array)->items)))

static __attribute__((noinline)) uint32_t add_cell(struct time_index *index, uint32_t place)
{
	struct summer *summer = index->summer;
	const struct habit *habit = &index->habits.items[place];
	uint32_t *lane = ARRAY_AT(&summer->lane_numbers, habit->thread);
	if (!*lane) {
		must(ARRAY_PUSH(&summer->lanes, (struct open_lane){ habit->thread }));
		*lane = (uint32_t)summer->lanes.count;
	}
	must(ARRAY_PUSH(&summer->cells,
			(struct open_cell){ .cell = { .max_ns = -1, .habit = place },
					    .lane = *lane - 1,
					    .thread = habit->thread,
					    .shade = habit->shade,
					    .runs = habit->state == STATE_RUNNING }));
	return summer->cell_numbers.items[place] = (uint32_t)summer->cells.count;
}

static __attribute__((noinline)) uint32_t add_cpu(struct summer *summer, uint32_t cpu)
{
	must(ARRAY_PUSH(&summer->cpus, (struct open_cpu){ { cpu } }));
	return summer->cpu_numbers.items[cpu] = (uint32_t)summer->cpus.count;
}

static inline void add_run(struct summer *summer, const struct piece *piece,
			   const struct open_cell *cell, struct column_span span)
{
	uint32_t number =
		summer->cpu_numbers.items[piece->partner] ?: add_cpu(summer, piece->partner);
	struct open_cpu *cpu = &summer->cpus.items[number - 1];
	shades_add(cpu->lane.bins, span, shade_unit(cell->shade));
	for (int bin = (int)span.start; cell->thread && bin <= (int)span.end; bin++)
		vote_cast(&cpu->leaders[bin], cell->thread, piece->end - piece->start);
}

static void add_pieces(struct time_index *index, const struct slice *slice)
{
	struct summer *summer = index->summer;
	const uint32_t *numbers = summer->cell_numbers.items;
	double per_ns = column_scale_of(slice->start, slice->end, SLICE_BINS).per_ns;
	int64_t origin = slice->start;
	const struct piece *piece = slice->inside.items, *end = piece + slice->inside.count;
	for (; piece < end; piece++) {
		uint32_t number = numbers[piece->habit] ?: add_cell(index, piece->habit);
		struct open_cell *open = &summer->cells.items[number - 1];
		int64_t length = piece->end - piece->start;
		open->cell.count++;
		open->cell.total_ns += length;
		if (UNLIKELY(length > open->cell.max_ns)) {
			open->cell.max_ns = length;
			open->cell.max_time = piece->start;
		}
		struct column_span span = { (double)(piece->start - origin) * per_ns,
					    (double)(piece->end - origin) * per_ns };
		shades_add(summer->lanes.items[open->lane].bins, span, shade_unit(open->shade));
		if (open->runs)
			add_run(summer, piece, open, span);
	}
}

// Orders the buckets of all lengths by their cells.
static void sort_buckets(struct summer *summer, const struct slice *slice)
{
	uint32_t start = 0;
	ARRAY_FOREACH(&summer->cells, open) {
		open->next_bucket = start;
		start += open->cell.count;
	}
	uint16_t *buckets = ARRAY_AT(&summer->buckets, start) - start;
	const uint32_t *numbers = summer->cell_numbers.items;
	struct open_cell *cells = summer->cells.items;
	const struct piece *piece = slice->inside.items, *end = piece + slice->inside.count;
	for (; piece < end; piece++)
		buckets[cells[numbers[piece->habit] - 1].next_bucket++] =
			(uint16_t)histogram_bucket(piece->end - piece->start);
}

// Returns how many entries it wrote. `counts` is zero before and after.
static uint32_t pack_buckets(uint16_t *buckets, size_t count, uint32_t *counts, uint16_t *entries)
{
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		uint16_t bucket = buckets[distinct] = buckets[i];
		distinct += !counts[bucket]++;
	}
	uint32_t written = 0;
	for (size_t i = 0; i < distinct; i++) {
		uint32_t left = TAKE(counts[buckets[i]], 0);
		for (; left > PACKED_COUNT_MAX; left -= PACKED_COUNT_MAX)
			entries[written++] = packed_entry(buckets[i], PACKED_COUNT_MAX);
		entries[written++] = packed_entry(buckets[i], left);
	}
	return written;
}

static void keep_cells(struct summer *summer, struct slice *slice)
{
	sort_buckets(summer, slice);
	uint16_t *entries = ARRAY_AT(&summer->entries, slice->inside.count) - slice->inside.count;
	uint32_t counts[HISTOGRAM_BUCKETS] = { 0 };
	size_t written = 0;
	struct cell *cell = ALLOCATE(&slice->cells, summer->cells.count);
	ARRAY_FOREACH(&summer->cells, open) {
		*cell = open->cell;
		cell->entry_count =
			pack_buckets(summer->buckets.items + open->next_bucket - cell->count,
				     cell->count, counts, entries + written);
		written += cell->entry_count;
		summer->cell_numbers.items[cell++->habit] = 0;
	}
	memcpy(ALLOCATE(&slice->entries, written), entries, written * sizeof(*entries));
}

static void keep_shares(uint8_t shares[SLICE_BINS][SHADE_COUNT], const struct open_lane *lane)
{
	for (size_t bin = 0; bin < SLICE_BINS; bin++)
		for (int shade = 0; shade < SHADE_COUNT; shade++)
			shares[bin][shade] = share_byte(lane->bins[bin][shade]);
}

static void keep_bins(struct summer *summer, struct slice *slice)
{
	slice->totals = allocate(SLICE_BINS, sizeof(*slice->totals));
	struct thread_bins *thread = ALLOCATE(&slice->threads, summer->lanes.count);
	ARRAY_FOREACH(&summer->lanes, lane) {
		for (size_t bin = 0; lane->owner && bin < SLICE_BINS; bin++)
			slice->totals[bin] += lane->bins[bin];
		thread->thread = lane->owner;
		keep_shares(thread++->shares, lane);
		summer->lane_numbers.items[lane->owner] = 0;
	}
	struct cpu_bins *cpu = ALLOCATE(&slice->cpus, summer->cpus.count);
	ARRAY_FOREACH(&summer->cpus, open) {
		for (size_t bin = 0; bin < SLICE_BINS; bin++)
			cpu->leaders[bin] = (uint32_t)open->leaders[bin].leader;
		cpu->cpu = open->lane.owner;
		keep_shares(cpu++->shares, &open->lane);
		summer->cpu_numbers.items[open->lane.owner] = 0;
	}
}

void slice_sum(struct time_index *index, struct slice *slice)
{
	struct summer *summer = index->summer = index->summer ?: allocate(1, sizeof(*summer));
	summer->cells.count = summer->lanes.count = summer->cpus.count = 0;
	ARRAY_AT(&summer->cell_numbers, index->habits.count);
	ARRAY_AT(&summer->cpu_numbers, index->model->info.cpus);
	add_pieces(index, slice);
	keep_cells(summer, slice);
	keep_bins(summer, slice);
	AUTO(array_cleanup) piece_list roomy = slice->crossing;
	ALLOCATE(&slice->crossing, roomy.count);
	if (roomy.count)
		memcpy(slice->crossing.items, roomy.items, roomy.count * sizeof(*roomy.items));
}

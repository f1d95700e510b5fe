// Latencies over time: how many of each length ended in each column of a range.
#pragma once

#include "client/analysis/index/time_index.h"

// Two rows share each power of two.
#define HEAT_ROW_SHIFT (HISTOGRAM_PRECISION_BITS - 1)
#define HEAT_ROWS (HISTOGRAM_BUCKETS >> HEAT_ROW_SHIFT)

enum heat_kind {
	HEAT_RUN_QUEUE,
	HEAT_WAITS,
	HEAT_IO,
	HEAT_KIND_COUNT,
};

struct heat_column {
	int64_t start; // It lasts until the next one's, or the range's end.
	uint32_t counts[HEAT_KIND_COUNT][HEAT_ROWS];
};

typedef ARRAY(struct heat_column) heat_map;

// Where events are dense, columns grow to whole slices, so there can be fewer than `column_count`.
// A latency counts in full, even if it began before the range. The caller frees `items`.
int heat_map_fill(heat_map *map, size_t column_count, struct time_index *index,
		  const struct index_query *query, struct error *err);

static inline int64_t heat_row_start(size_t row)
{
	return histogram_bucket_start((unsigned)row << HEAT_ROW_SHIFT);
}

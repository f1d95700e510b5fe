// Latencies over time: how many of each length ended in each column of a range.
#pragma once

#include "client/analysis/index/time_index.h"

// Two rows share each power of two. One takes all below 256 ns, which clocks barely tell apart.
#define HEAT_FLOOR_NS 255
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

static inline size_t heat_row_of(unsigned bucket)
{
	return MAX(bucket, histogram_bucket(HEAT_FLOOR_NS)) >> HEAT_ROW_SHIFT;
}

static inline int64_t heat_row_start(size_t row)
{
	return row > heat_row_of(0) ? histogram_bucket_start((unsigned)row << HEAT_ROW_SHIFT) : 0;
}

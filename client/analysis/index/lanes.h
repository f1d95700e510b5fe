// What a timeline shows of a range: the state of threads, CPUs and devices, column by column, and
// the intervals themselves where they are few. Without scheduling events, samples stand for runs.
#pragma once

#include "client/analysis/index/shades.h"
#include "client/analysis/index/time_index.h"

enum lane_kind {
	LANE_THREAD,
	LANE_CPU,
	LANE_DEVICE,
	LANE_TOTAL, // of all threads
	LANE_KIND_COUNT,
};

// Not clipped to the range.
struct lane_interval {
	int64_t start, end;
	uint32_t thread; // 0 outside the selection
	uint32_t stack, wait_object;
	uint32_t waker, cpu;
	uint8_t state; // enum thread_state
	uint8_t shade;
	bool by_interrupt, open;
};

struct lane_sample {
	int64_t time;
	uint32_t stack;
};

// The caller sets the first two members.
struct lane {
	enum lane_kind kind;
	uint32_t id; // of the thread or device, or the CPU's number

	shades *columns;
	struct vote *leaders; // on a CPU, the thread that had most of each column
	// Whether these are all of the range's. Intervals are in time order.
	bool has_intervals, has_samples;
	ARRAY(struct lane_interval) intervals;
	ARRAY(struct lane_sample) samples;
};

// The caller sets every member. No two lanes are alike.
struct lanes {
	size_t column_count;
	size_t max_intervals; // of one lane
	ARRAY(struct lane) list;
};

// The threads of the query play no part.
int lanes_fill(struct lanes *lanes, struct time_index *index, const struct index_query *query,
	       struct error *err);
void lanes_deinit(struct lanes *lanes);

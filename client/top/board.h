// A period as rows: grouped, filtered and sorted. Threads or processes of one name that ended in
// the period share a row, so that a storm of short-lived ones shows as the load that it is.
#pragma once

#include "client/analysis/functions.h"
#include "client/top/period.h"

enum measure {
	MEASURE_CPU,
	MEASURE_RUNNABLE,
	MEASURE_DELAY, // the longest wait for a CPU
	MEASURE_BLOCKED,
	MEASURE_IO_WAIT,
	MEASURE_IO_BYTES,
	MEASURE_SWITCHES,
	MEASURE_COUNT,
};

struct board_row {
	uint64_t key; // the same in every period
	const char *name;
	int32_t id; // a tid or a pid; 0 for several
	bool ended;
	uint32_t members; // the threads or processes that ended; else 0
	uint32_t threads;
	int64_t values[MEASURE_COUNT];
	uint32_t hottest; // a function, or 0
};

struct board_choices {
	enum group_by by;
	enum measure order;
	char filter[64]; // part of a name, or an id
};

struct board {
	const struct top_period *period;
	KEYED(struct board_row) rows;
	int64_t totals[MEASURE_COUNT]; // whatever the filter
	uint64_t processes_started, lost;
	ARRAY(uint64_t) actor_rows; // keys
};

// The board lasts as long as the period.
struct board board_of(const struct top_period *period, const struct board_choices *choices);
void board_deinit(struct board *board);

// Both are ordered by time. `total_ns_ret` gets the time of all the row's samples.
function_table board_functions(const struct board *board, uint64_t row, int64_t *total_ns_ret);
wait_table board_waits(const struct board *board, uint64_t row);

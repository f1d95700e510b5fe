// What differs between two recordings. Functions and waits are matched by their names.
#pragma once

#include "client/analysis/functions.h"
#include "client/analysis/thread_times.h"
#include "client/analysis/waits.h"

enum {
	OLD,
	NEW
};

// The analyses of one recording.
struct compared {
	struct profile profile;
	struct thread_times times;
	struct waits waits;
};

void compared_observe(struct compared *side, struct pass *pass);
void compared_deinit(struct compared *side);

struct comparison {
	const struct compared *sides[2];
	bool absolute; // compares totals, not time per second of recording
	bool by_share; // compares per second of CPU time, where a length means nothing
	bool with_callees; // compares the total time of functions, not their own
};

enum verdict {
	VERDICT_NOISE, // too small to matter, or to be told from chance
	VERDICT_MORE,
	VERDICT_LESS,
	// Its total is as before: only the recording's length has changed its share.
	VERDICT_SAME_TOTAL,
};

struct difference {
	uint64_t key;
	int64_t rank;
	int64_t time_ns[2];
	double scaled_ns[2]; // per second, unless the comparison is absolute
	double sigmas; // of sampling noise; 0 for waits, which are measured
	enum verdict verdict;
	// A function, or where a wait is, in the model of `side`.
	int side;
	uint32_t function, wait_object, stack;
	uint64_t counts[2]; // of samples or waits
	int64_t p99_ns[2]; // of waits
};

typedef KEYED(struct difference) difference_table;

// Both put real changes first, the largest at the top.
difference_table comparison_of_functions(const struct comparison *comparison);
difference_table comparison_of_waits(const struct comparison *comparison);

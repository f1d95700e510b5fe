// The recent past of every thread, back to the start of the oldest wait of a selected one.
#pragma once

#include "client/analysis/pass.h"

// Something that one actor does, again and again.
struct activity {
	uint64_t key;
	uint32_t actor, wait_object, stack;
	enum thread_state state; // WOKEN for all runnable time; ABSENT also where events were lost
	uint64_t count; // of waits that began in the range, or before
	int64_t total_ns;
};

// Lasts until the next one starts.
struct step {
	int64_t start;
	uint32_t activity; // an index
	uint32_t waker; // the thread that ended a wait; else 0
};

struct past_sample {
	int64_t time;
	uint32_t stack;
};

struct past_request {
	int64_t end_time;
	uint64_t bytes;
	uint32_t actor, device;
};

struct thread_history {
	ARRAY(struct step) steps;
	ARRAY(struct past_sample) samples;
	uint32_t creator; // a thread, or 0
	bool is_new; // Its creator has yet to show.
};

struct history {
	struct observer observer;
	KEYED(struct activity) activities;
	ARRAY(struct thread_history) threads;
	ARRAY(struct past_request) requests; // of all threads
	uint64_t step_count; // with those forgotten

	int64_t horizon; // Nothing before it is needed any more.
	uint64_t horizon_step_count;
};

// An observer that is added later finds the interval that it gets already here.
void history_observe(struct history *history, struct pass *pass);
void history_deinit(struct history *history);

// How many of an ARRAY's rows, which begin with their times, lie before `time`.
#define COUNT_BEFORE(array, time) \
	history_count_before((array)->items, (array)->count, sizeof(*(array)->items), time)

size_t history_count_before(const void *rows, size_t count, size_t row_size, int64_t time);

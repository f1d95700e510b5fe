// How long threads ran, were runnable and were blocked: totals and distributions. Where scheduling
// was not recorded, samples give the time that they ran, and nothing else is known.
#pragma once

#include "client/analysis/groups.h"
#include "client/analysis/histogram.h"

struct time_figures {
	uint64_t key; // the group
	int64_t rank; // orders the groups
	// These add up to the threads' lives in the range.
	int64_t state_ns[STATE_COUNT];
	int64_t uncertain_ns; // the part of that in intervals that span a loss
	// Of runs, latencies, preemptions and waits; see interval_is_measured().
	struct histogram lengths[STATE_COUNT];
	int64_t longest_delay_ns; // runnable at a stretch, finished or not
	uint64_t blocks, preemptions;
	uint64_t io_requests, io_bytes;
	int64_t io_ns;
};

typedef KEYED(struct time_figures) time_table;

struct thread_times {
	struct observer observer;
	ARRAY(struct time_figures) actors;
	ARRAY(uint32_t) active; // the actors that have figures
	int64_t idle_ns; // of all CPUs; complete only in a recording of the whole system
};

void thread_times_observe(struct thread_times *times, struct pass *pass);
void thread_times_clear(struct thread_times *times); // Counts anew from here on.
void thread_times_deinit(struct thread_times *times);

// Returns a row for each group, ordered by the time that it ran or was runnable.
time_table thread_times_by(const struct thread_times *times, enum group_by by);
void time_table_deinit(time_table *table);

// Adds counts and times, but not distributions.
void time_figures_add(struct time_figures *sum, const struct time_figures *part);

static inline int64_t time_figures_runnable(const struct time_figures *figures)
{
	return figures->state_ns[STATE_WOKEN] + figures->state_ns[STATE_PREEMPTED];
}

static inline int64_t time_figures_wall(const struct time_figures *figures)
{
	return figures->state_ns[STATE_RUNNING] + time_figures_runnable(figures) +
	       figures->state_ns[STATE_BLOCKED];
}

// Returns the sum of all groups, for the caller to release.
struct time_figures thread_times_total(const struct thread_times *times);
void time_figures_deinit(struct time_figures *figures);

// Returns latencies and preemptions together, for the caller to release.
struct histogram time_figures_delays(const struct time_figures *figures);

// How many CPUs the selected threads used over time, and the stretches in which they could use only
// one. Without scheduling events, samples give the first and the second is unknown.
#pragma once

#include "client/analysis/pass.h"
#include "client/text/chart.h"

struct parallelism {
	struct observer observer;
	int64_t serial_ns; // with at most one thread running or runnable

	ARRAY(struct time_slice) slices;
	int64_t slice_ns;
	ARRAY(struct thread_readiness) threads;
	uint32_t running, ready;
	uint32_t ready_actors; // all of them, in exclusive or: when there is one, that one
	struct interval last_wait;
	int64_t counted_until;
	struct time_slice *slice; // the latest to be counted in
	int64_t slice_end;
};

// The selection's range must be known.
void parallelism_observe(struct parallelism *parallelism, struct pass *pass);
void parallelism_deinit(struct parallelism *parallelism);

// Gives the mean number of CPUs in use, for equal parts of the range.
void parallelism_chart(const struct parallelism *parallelism, double cpus[CHART_COLUMNS]);

// A time in which everything hung on one thread, or on one short-lived process after another.
struct serial_stretch {
	uint64_t key;
	int64_t start, length_ns;
	int64_t running_ns, blocked_ns; // For the rest it was runnable.
	uint32_t actor; // 0 if there were several
	uint32_t team; // the actor's; of several, the nearest ancestor that they share, or 0
	struct vote wait_object; // weighed by blocked time
};

typedef KEYED(struct serial_stretch) stretch_table;

// Returns them ordered by length.
stretch_table parallelism_stretches(const struct parallelism *parallelism);

// Prometheus metrics. Counters grow as the source does, and outlast the events that they counted.
#pragma once

#include <stdio.h>

#include "client/analysis/histogram.h"
#include "client/web/source.h"

struct labelled_figures {
	uint64_t key;
	char *label;
	int64_t run_ns, runnable_ns;
	uint64_t read_bytes, written_bytes;
	struct histogram latencies;
};

typedef KEYED(struct labelled_figures) label_table;

// Zeroed, it has counted nothing.
struct metrics {
	int64_t counted_until;
	struct histogram run_queue;
	label_table commands, cgroups, devices;
	uint64_t lost;
};

void metrics_deinit(struct metrics *metrics);

// Counts what the source has gained. Call it before that can expire.
int metrics_update(struct metrics *metrics, struct source *source, struct error *err);

// A source that is followed also gets the cost of the daemon at `socket_path`, which can be NULL.
void metrics_print(const struct metrics *metrics, const struct source *source,
		   const char *socket_path, FILE *out);

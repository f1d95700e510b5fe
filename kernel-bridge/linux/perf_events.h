// What comes from perf events on each CPU: the sampling timer, and records of new mappings, execs
// and kernel symbols.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/error.h"
#include "kernel-bridge/merge.h"

struct capture;

struct cpu_events {
	struct merge_source source;
	struct capture *capture;
	int sampler_fd, mappings_fd; // -1 while not wanted, or the CPU is offline
	struct perf_event_mmap_page *ring;
	uint64_t head, tail;
	int64_t last_time; // of a record
};

struct perf_events {
	struct cpu_events *cpus;
	uint64_t period_ns; // 0 while nobody samples
	bool wants_mappings;
	int max_rate_fd;
};

int perf_events_init(struct capture *capture); // Returns 0 or -ENOMEM.
void perf_events_deinit(struct capture *capture);
int perf_events_start(struct capture *capture); // Joins the merge. Returns 0 or -ENOMEM.

// Opens and closes what it takes. After a failure, call it again with what was in force.
int perf_events_set(struct capture *capture, uint64_t period_ns, bool wants_mappings,
		    struct error *err);
// Opens the events of CPUs that have come online.
void perf_events_follow_hotplug(struct capture *capture);

// Takes in what has been written so far. Returns true if a ring is nearly full.
bool perf_events_open_round(struct capture *capture);

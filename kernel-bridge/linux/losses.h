// Counts what did not reach the bridge, tells the daemon, and has the census mended.
#pragma once

#include <stdbool.h>

#include "kernel-bridge/linux/bpf/records.h"
#include "kernel-bridge/merge.h"

struct capture;

// Beside those that the programs count: records of mappings, which perf carries.
#define LOSS_IMAGES LOSS_KINDS

struct pending_loss {
	uint64_t count;
	int64_t start_time;
};

struct losses {
	struct merge_source source;
	struct capture *capture;
	struct pending_loss pending[LOSS_KINDS + 1];
	uint64_t counted[LOSS_KINDS], missed[LOSS_KINDS]; // the kernel's totals, as last seen
	int64_t misses_read_at;
	uint32_t lost_in_kernel, to_repair; // bit N: kind N
	int64_t repaired_at;
	int64_t last_sched_loss; // a thread's state from before then can be stale
};

int losses_start(struct capture *capture); // Joins the merge. Returns 0 or -ENOMEM.

// Counts an event that the bridge itself had to drop. There is nothing to mend.
void losses_add(struct losses *losses, int kind, int64_t time);
// Counts events that the kernel dropped.
void losses_add_from_kernel(struct losses *losses, int kind, uint64_t count, int64_t start_time);
void losses_repair_later(struct losses *losses, int kind);

// Reads the programs' counters; with `thoroughly` also those that cost system calls.
void losses_open_round(struct capture *capture, bool thoroughly);
// Starts the repairs that are due.
void losses_repair(struct capture *capture);

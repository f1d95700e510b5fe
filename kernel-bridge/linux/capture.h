// The Linux bridge: its parts, each of which can reach the others through this.
#pragma once

#include "base/clock.h"
#include "kernel-bridge/census_change.h"
#include "kernel-bridge/linux/block_io.h"
#include "kernel-bridge/linux/cgroups.h"
#include "kernel-bridge/linux/errand.h"
#include "kernel-bridge/linux/feeds.h"
#include "kernel-bridge/linux/files.h"
#include "kernel-bridge/linux/kernel_facts.h"
#include "kernel-bridge/linux/losses.h"
#include "kernel-bridge/linux/offcpu.h"
#include "kernel-bridge/linux/perf_events.h"
#include "kernel-bridge/linux/programs.h"
#include "kernel-bridge/linux/scans.h"
#include "kernel-bridge/linux/tasks.h"
#include "kernel-bridge/linux/waits.h"

struct sync_request {
	uint64_t ticket;
	int64_t time;
};

struct capture {
	struct bridge bridge;
	struct bridge_config config;
	struct bridge_demand demand; // without its watches
	struct census_keeper keeper;
	struct merge merge;
	int wake_fd; // an eventfd, behind bridge.fd
	int64_t next_tick, next_snapshot;
	struct sync_request oldest_sync,
		newest_sync; // still to be answered, unless the ticket is 0
	uint64_t last_ticket;
	bool has_new_sync;

	struct programs programs;
	struct perf_events perf_events;
	struct feeds feeds;
	struct errands errands;
	struct losses losses;
	struct scans scans;
	struct tasks tasks;
	struct waits waits;
	struct offcpu offcpu;
	struct files files;
	struct block_io block_io;
	struct cgroups cgroups;

	struct address_range scheduler_text;
	uint64_t frames[BRIDGE_MAX_FRAMES];
};

static inline struct task *capture_find_task(const struct capture *capture, uint32_t key)
{
	return id_map_get(&capture->tasks.by_key, key);
}

// For a task that runs or waits.
static inline struct task *capture_find_actor(const struct capture *capture, uint32_t key)
{
	struct task *task = capture_find_task(capture, key);
	return LIKELY(task) ? task : tasks_find_successor(capture, key);
}

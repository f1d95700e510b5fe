// Gathers the samples and markers of each track, since the Firefox Profiler has them thread by
// thread.
#pragma once

#include "client/analysis/call_tree.h"
#include "client/export/tracks.h"

struct timed_stack {
	int64_t time;
	int64_t cpu_ns; // that the track had used by then
	int64_t weight_ns;
	uint32_t node;
};

struct marker {
	int64_t start, end;
	enum {
		MARKER_IO,
		MARKER_EXEC,
		MARKER_LOSS
	} kind;
	uint32_t row; // a device, a team or a loss
	int32_t status;
	uint16_t operation;
	int64_t offset;
	uint64_t bytes;
};

struct firefox_thread {
	ARRAY(struct timed_stack) samples; // in the end, in time order
	ARRAY(struct marker) markers;
	int64_t cpu_ns;
};

struct firefox_threads {
	const struct export_job *job;
	struct tracks tracks;
	struct call_tree tree;
	ARRAY(struct firefox_thread) threads; // by track

	struct observer observer;
	struct profile pieces;
	KEYED(struct short_waits) short_waits;
};

// Takes a zeroed `all`, which needs releasing even after a failure.
int firefox_threads_gather(struct firefox_threads *all, const struct export_job *job,
			   struct error *err);
void firefox_threads_deinit(struct firefox_threads *all);

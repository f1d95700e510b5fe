// Block IO by device and by submitter.
#pragma once

#include "client/analysis/groups.h"
#include "client/analysis/histogram.h"

#define IO_OPERATION_COUNT (PROFILERD_IO_DISCARD + 1)

struct io_figures {
	uint64_t key; // a device, or key_pair(actor or group, whether it is writeback)
	uint64_t requests[IO_OPERATION_COUNT]; // that finished, by enum profilerd_io_operation
	uint64_t read_bytes, written_bytes;
	uint64_t failures;
	struct histogram latencies; // from when the device got a request
	// Of a device. The mean queue depth is request_ns over the length of the range.
	int64_t request_ns, busy_ns;
	uint32_t depth, max_depth; // at the end, `depth` requests were unfinished
	int64_t max_depth_time, depth_since;
};

typedef KEYED(struct io_figures) io_table;

struct io_stats {
	struct observer observer;
	io_table devices; // in the end, ordered by the time that their requests took
	io_table actors;
};

void io_stats_observe(struct io_stats *stats, struct pass *pass);
void io_stats_deinit(struct io_stats *stats);

// Returns rows ordered by the time that their requests took.
io_table io_stats_by(const struct io_stats *stats, enum group_by by);
void io_table_deinit(io_table *table);

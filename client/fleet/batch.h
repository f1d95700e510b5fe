// What one host did in one interval, by command and cgroup. It holds text, not a model's ids.
#pragma once

#include "client/analysis/histogram.h"
#include "client/fleet/row_binary.h"

// Four for each doubling.
#define LATENCY_BUCKET_SHIFT (HISTOGRAM_PRECISION_BITS - 2)
#define LATENCY_BUCKETS (HISTOGRAM_BUCKETS >> LATENCY_BUCKET_SHIFT)

struct latencies {
	int64_t max_ns;
	uint32_t counts[LATENCY_BUCKETS];
};

static inline void latencies_add(struct latencies *latencies, int64_t ns)
{
	latencies->max_ns = MAX(latencies->max_ns, ns);
	latencies->counts[histogram_bucket(ns) >> LATENCY_BUCKET_SHIFT]++;
}

struct batch_row {
	uint64_t key;
	char *command, *cgroup, *args;
	int64_t run_ns, runnable_ns, blocked_ns;
	uint64_t io_bytes;
	struct latencies run_queue, io;
	tally cpu, offcpu; // by the hash of a stack's text
};

struct stack_text {
	uint64_t key;
	char *text;
};

struct batch {
	int64_t wall_s; // the interval's start, since 1970
	int64_t covered_ns; // how much of it was recorded
	uint64_t lost_events;
	KEYED(struct batch_row) rows;
	KEYED(struct stack_text) stacks;
};

void batch_deinit(struct batch *batch);

// Whose batches they are.
struct origin {
	const char *host;
	const char *const *labels; // each "key=value"
	size_t label_count;
	uint64_t source; // one of a host's recordings, whose rows replace one another
	uint32_t cpus;
	int64_t sample_ns;
};

// Rows of the two tables, ready to insert. Those of several batches can follow one another.
struct shipment {
	byte_buffer profiles, stacks;
};

void shipment_deinit(struct shipment *shipment);

static inline size_t shipment_size(const struct shipment *shipment)
{
	return shipment->profiles.count + shipment->stacks.count;
}

void shipment_add_batch(struct shipment *shipment, const struct origin *origin,
			struct batch *batch);
void shipment_add_drops(struct shipment *shipment, const struct origin *origin, int64_t wall_s,
			uint64_t count);

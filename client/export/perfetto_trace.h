// What the parts of the perfetto format share. A trace is a run of packets, so it is streamed.
#pragma once

#include "client/analysis/call_tree.h"
#include "client/export/protobuf.h"
#include "client/export/schedule.h"

// clang-format off
enum { PACKET_FTRACE = 1, PACKET_PROCESS_TREE, PACKET_CLOCKS = 6, PACKET_TIME = 8,
       PACKET_SEQUENCE = 10, PACKET_TRACK_EVENT, PACKET_INTERNED, PACKET_FLAGS,
       PACKET_SYSTEM_INFO = 45, PACKET_DEFAULTS = 59, PACKET_TRACK, PACKET_SAMPLE = 66 };
enum { SEQUENCE_PLAIN = 1, SEQUENCE_SAMPLES };
enum { SEQUENCE_BEGINS = 1, SEQUENCE_NEEDS_STATE };
// clang-format on

struct trace {
	const struct export_job *job;
	const struct model *model;
	FILE *out;
	int64_t boot_offset_ns; // Perfetto counts from boot, with the time suspended.
	struct tracks tracks;
	protobuf message;
};

// Appends a packet's time and sequence. Its payload follows, and then trace_end_packet().
size_t trace_begin_packet(struct trace *trace, unsigned sequence, int64_t time);
void trace_end_packet(struct trace *trace, size_t start);

static inline int64_t trace_time(const struct trace *trace, int64_t time)
{
	return (int64_t)((uint64_t)time + (uint64_t)trace->boot_offset_ns);
}

// Switches and wake-ups.
struct trace_scheduling {
	struct trace *trace;
	struct schedule schedule;
	struct observer observer;
	ARRAY(struct cpu_bundle) cpus;
	ARRAY(struct traced_runner) runners;
};

void trace_scheduling_observe(struct trace_scheduling *part, struct trace *trace,
			      struct pass *pass);
void trace_scheduling_deinit(struct trace_scheduling *part);

// The id of what a CPU runs outside the selection, in the process of track 0.
int32_t trace_scheduling_other_id(const struct trace_scheduling *part, uint16_t cpu);

// The stacks of the job's view, as samples that each stand for `period_ns`.
struct trace_samples {
	struct trace *trace;
	int64_t period_ns;
	bool met_total; // a sample with a weight, which it left out
	struct profile pieces;
	struct call_tree tree;
	ARRAY(int64_t) owed_ns; // by track
	ARRAY(int64_t) cpu_ns; // by CPU
	ARRAY(bool) known_nodes, known_files;
	size_t known_functions;
	call_chain chain;
};

void trace_samples_observe(struct trace_samples *part, struct trace *trace, struct pass *pass,
			   int64_t period_ns);
void trace_samples_deinit(struct trace_samples *part);

// Block requests and losses, as slices.
struct trace_slices {
	struct trace *trace;
	struct observer observer;
	ARRAY(struct device_lanes) devices;
	struct id_map lanes; // of the requests under way, by their keys
	uint64_t track_count;
};

void trace_slices_observe(struct trace_slices *part, struct trace *trace, struct pass *pass);
void trace_slices_deinit(struct trace_slices *part);

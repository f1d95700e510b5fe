// Stacks as perf samples. Names, frames and stacks are defined in the packet that first uses them.
#include "client/export/perfetto_trace.h"

// clang-format off
enum { DEFAULTS_SAMPLE = 12, SAMPLE_TIMEBASE = 1, TIMEBASE_PERIOD = 1, TIMEBASE_COUNTER = 4 };
enum { COUNTER_CPU_CLOCK = 1 };
enum { SAMPLE_CPU = 1, SAMPLE_PID, SAMPLE_TID, SAMPLE_STACK, SAMPLE_MODE, SAMPLE_COUNT };
enum { MODE_KERNEL = 1, MODE_USER };
enum { INTERNED_NAME = 5, INTERNED_FRAME, INTERNED_STACK, INTERNED_BUILD_ID = 16, INTERNED_PATH,
       INTERNED_MAPPING = 19 };
enum { ENTRY_ID = 1, STRING_BYTES = 2, STACK_FRAME = 2 };
enum { FRAME_NAME = 2, FRAME_MAPPING, MAPPING_BUILD_ID = 2, MAPPING_PATH = 7 };
// clang-format on

static void put_string(protobuf *message, unsigned field, int64_t id, const void *bytes,
		       size_t size)
{
	PROTOBUF_NESTED(message, field) {
		protobuf_number(message, ENTRY_ID, id);
		protobuf_bytes(message, STRING_BYTES, bytes, size);
	}
}

// Every frame needs one, so file 0 has a mapping too.
static void put_mapping(struct trace_samples *part, uint32_t index)
{
	protobuf *message = &part->trace->message;
	const struct file *file = &part->trace->model->files.items[index];
	const char *path = file->path + (*file->path == '/'); // The reader adds it again.
	struct binary_id build_id = binary_id_of(file);
	int64_t id = (int64_t)index + 1;
	put_string(message, INTERNED_BUILD_ID, id, build_id.bytes, build_id.size);
	put_string(message, INTERNED_PATH, id, path, strlen(path));
	PROTOBUF_NESTED(message, INTERNED_MAPPING) {
		protobuf_number(message, ENTRY_ID, id);
		protobuf_number(message, MAPPING_BUILD_ID, id);
		protobuf_number(message, MAPPING_PATH, id);
	}
}

static void put_new_functions(struct trace_samples *part)
{
	protobuf *message = &part->trace->message;
	while (part->known_functions < part->tree.functions.count) {
		const struct call_function *function =
			&part->tree.functions.items[part->known_functions++];
		int64_t id = (int64_t)part->known_functions;
		if (!TAKE(*ARRAY_AT(&part->known_files, function->file), true))
			put_mapping(part, function->file);
		put_string(message, INTERNED_NAME, id, function->name, strlen(function->name));
		PROTOBUF_NESTED(message, INTERNED_FRAME) {
			protobuf_number(message, ENTRY_ID, id);
			protobuf_number(message, FRAME_NAME, id);
			protobuf_number(message, FRAME_MAPPING, (int64_t)function->file + 1);
		}
	}
}

static void put_stack(struct trace_samples *part, uint32_t node)
{
	protobuf *message = &part->trace->message;
	put_new_functions(part);
	call_tree_chain(&part->tree, node, &part->chain);
	PROTOBUF_NESTED(message, INTERNED_STACK) {
		protobuf_number(message, ENTRY_ID, node);
		ARRAY_FOREACH(&part->chain, frame)
			protobuf_number(message, STACK_FRAME,
					(int64_t)part->tree.frames.items[*frame].function + 1);
	}
}

static void put_sample(struct trace_samples *part, int64_t time, uint16_t cpu, uint32_t track,
		       uint32_t node)
{
	struct trace *trace = part->trace;
	protobuf *message = &trace->message;
	const struct track *thread = &trace->tracks.threads.items[track];
	const struct call_function *leaf =
		call_frame_function(&part->tree, part->tree.nodes.items[node - 1].frame);
	size_t packet = trace_begin_packet(trace, SEQUENCE_SAMPLES, time);
	protobuf_number(message, PACKET_FLAGS, SEQUENCE_NEEDS_STATE);
	if (!TAKE(*ARRAY_AT(&part->known_nodes, node), true)) {
		PROTOBUF_NESTED(message, PACKET_INTERNED)
			put_stack(part, node);
	}
	PROTOBUF_NESTED(message, PACKET_SAMPLE) {
		protobuf_number(message, SAMPLE_CPU, cpu);
		protobuf_number(message, SAMPLE_PID,
				trace->tracks.processes.items[thread->process].id);
		protobuf_number(message, SAMPLE_TID, thread->id);
		protobuf_number(message, SAMPLE_STACK, node);
		protobuf_number(message, SAMPLE_MODE, leaf->in_kernel ? MODE_KERNEL : MODE_USER);
		if (trace->job->options.view == PROFILE_CPU)
			protobuf_number(message, SAMPLE_COUNT,
					*ARRAY_AT(&part->cpu_ns, cpu) += part->period_ns);
	}
	trace_end_packet(trace, packet);
}

// A thread gets a sample each time that it has spent another period in the view.
static void take_piece(struct profile *pieces, const struct profile_piece *piece)
{
	struct trace_samples *part = CONTAINER_OF(pieces, struct trace_samples, pieces);
	uint32_t track = part->trace->tracks.of_thread.items[piece->thread];
	if (piece->is_sample && piece->count > 1)
		part->met_total = true;
	if (!track || part->met_total)
		return;
	int64_t *owed_ns = ARRAY_AT(&part->owed_ns, track);
	for (*owed_ns += piece->time_ns; *owed_ns >= part->period_ns;) {
		*owed_ns -= part->period_ns;
		put_sample(part, piece->is_sample ? piece->end : piece->end - *owed_ns - 1,
			   piece->cpu, track,
			   call_tree_add(&part->tree, piece->stack, piece->state));
	}
}

void trace_samples_observe(struct trace_samples *part, struct trace *trace, struct pass *pass,
			   int64_t period_ns)
{
	part->trace = trace;
	part->period_ns = period_ns;
	part->tree = (struct call_tree){ trace->model, .by_function = true };
	profile_observe_pieces(&part->pieces, pass, trace->job->options.view, take_piece);

	protobuf *message = &trace->message;
	size_t packet = trace_begin_packet(trace, SEQUENCE_SAMPLES, trace->job->selection->since);
	protobuf_number(message, PACKET_FLAGS, SEQUENCE_BEGINS);
	PROTOBUF_NESTED(message, PACKET_DEFAULTS) {
		PROTOBUF_NESTED(message, DEFAULTS_SAMPLE) {
			PROTOBUF_NESTED(message, SAMPLE_TIMEBASE) {
				protobuf_number(message, TIMEBASE_PERIOD, period_ns);
				protobuf_number(message, TIMEBASE_COUNTER, COUNTER_CPU_CLOCK);
			}
		}
	}
	trace_end_packet(trace, packet);
}

void trace_samples_deinit(struct trace_samples *part)
{
	call_tree_deinit(&part->tree);
	free(part->owed_ns.items);
	free(part->cpu_ns.items);
	free(part->known_nodes.items);
	free(part->known_files.items);
	free(part->chain.items);
}

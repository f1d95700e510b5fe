// Block requests and losses as track events. Slices on one track must nest, so a device has as many
// tracks as it had requests at once.
#include "client/export/perfetto_trace.h"

// clang-format off
enum { TRACK_ID = 1, TRACK_NAME, TRACK_PARENT = 5 };
enum { SLICE_ANNOTATION = 4, SLICE_TYPE = 9, SLICE_TRACK = 11, SLICE_CATEGORY = 22, SLICE_NAME };
enum { TYPE_BEGIN = 1, TYPE_END };
enum { ANNOTATION_NUMBER = 4, ANNOTATION_TEXT = 6, ANNOTATION_NAME = 10 };
// clang-format on

struct device_lanes {
	uint64_t parent;
	ARRAY(uint64_t) idle;
};

struct annotation {
	const char *name; // NULL ends a list
	int64_t number;
	const char *text; // in place of the number
};

struct slice {
	uint64_t track;
	int64_t start, end;
	const char *category, *name;
	const struct annotation *annotations;
};

static uint64_t add_track(struct trace_slices *part, uint64_t parent, const char *name)
{
	protobuf *message = &part->trace->message;
	size_t packet =
		trace_begin_packet(part->trace, SEQUENCE_PLAIN, part->trace->job->selection->since);
	PROTOBUF_NESTED(message, PACKET_TRACK) {
		protobuf_number(message, TRACK_ID, (int64_t)++part->track_count);
		protobuf_text(message, TRACK_NAME, name);
		if (parent)
			protobuf_number(message, TRACK_PARENT, (int64_t)parent);
	}
	trace_end_packet(part->trace, packet);
	return part->track_count;
}

static void put_annotation(protobuf *message, const struct annotation *annotation)
{
	PROTOBUF_NESTED(message, SLICE_ANNOTATION) {
		protobuf_text(message, ANNOTATION_NAME, annotation->name);
		if (annotation->text)
			protobuf_text(message, ANNOTATION_TEXT, annotation->text);
		else
			protobuf_number(message, ANNOTATION_NUMBER, annotation->number);
	}
}

static void put_slice(struct trace *trace, const struct slice *slice)
{
	protobuf *message = &trace->message;
	const struct selection *range = trace->job->selection;
	size_t packet = trace_begin_packet(trace, SEQUENCE_PLAIN, MAX(slice->start, range->since));
	PROTOBUF_NESTED(message, PACKET_TRACK_EVENT) {
		protobuf_number(message, SLICE_TYPE, TYPE_BEGIN);
		protobuf_number(message, SLICE_TRACK, (int64_t)slice->track);
		protobuf_text(message, SLICE_CATEGORY, slice->category);
		protobuf_text(message, SLICE_NAME, slice->name);
		for (const struct annotation *at = slice->annotations; at->name; at++)
			put_annotation(message, at);
	}
	trace_end_packet(trace, packet);

	packet = trace_begin_packet(trace, SEQUENCE_PLAIN, MIN(slice->end, range->until));
	PROTOBUF_NESTED(message, PACKET_TRACK_EVENT) {
		protobuf_number(message, SLICE_TYPE, TYPE_END);
		protobuf_number(message, SLICE_TRACK, (int64_t)slice->track);
	}
	trace_end_packet(trace, packet);
}

static uint64_t take_lane(struct trace_slices *part, uint32_t index)
{
	struct device_lanes *device = ARRAY_AT(&part->devices, index);
	if (device->idle.count)
		return device->idle.items[--device->idle.count];
	const char *name = part->trace->model->devices.items[index];
	device->parent = device->parent ?: add_track(part, 0, "Block IO");
	return add_track(part, device->parent, name);
}

static void take_request(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct trace_slices *part = CONTAINER_OF(observer, struct trace_slices, observer);
	const struct io_request *io = event->io;
	if (event->kind == EVENT_IO_BEGIN) {
		must(id_map_set_number(&part->lanes, io->key, take_lane(part, io->device)));
		return;
	}
	uint64_t lane = id_map_get_number(&part->lanes, io->key) ?: take_lane(part, io->device);
	id_map_remove(&part->lanes, io->key);
	must(ARRAY_PUSH(&ARRAY_AT(&part->devices, io->device)->idle, lane));
	if (event->time - io->submit_time < part->trace->job->selection->min_duration_ns)
		return;
	const struct thread *thread = &part->trace->model->threads.items[event->thread];
	const struct annotation annotations[] = {
		{ "thread", .text = thread->name }, { "tid", thread->tid },
		{ "offset", io->offset },	    { "bytes", (int64_t)io_request_bytes(io) },
		{ "status", io->status },	    { 0 },
	};
	put_slice(part->trace, &(struct slice){ lane, io->start_time, event->time, "io",
						io_operation_name(io->operation), annotations });
}

// Losses can overlap, so each has a track. The viewer draws tracks of one name as one.
static void put_losses(struct trace_slices *part)
{
	ARRAY_FOREACH(&part->trace->model->losses, loss) {
		if (!export_has_loss(part->trace->job, loss))
			continue;
		const struct annotation annotations[] = { { "events", (int64_t)loss->count },
							  { 0 } };
		put_slice(part->trace,
			  &(struct slice){ add_track(part, 0, "Missing events"), loss->start_time,
					   loss->end_time, "loss", loss_name(loss), annotations });
	}
}

void trace_slices_observe(struct trace_slices *part, struct trace *trace, struct pass *pass)
{
	part->trace = trace;
	part->observer = (struct observer){
		.kinds = EVENT_BIT(EVENT_IO_BEGIN) | EVENT_BIT(EVENT_IO_END),
		.event = take_request,
	};
	pass_add(pass, &part->observer);
	put_losses(part);
}

void trace_slices_deinit(struct trace_slices *part)
{
	ARRAY_FOREACH(&part->devices, device)
		free(device->idle.items);
	free(part->devices.items);
	id_map_deinit(&part->lanes);
}

#include "client/store/writer.h"

#include "client/model/model_copy.h"
#include "client/model/present.h"
#include "client/store/chunk_store.h"
#include "client/store/event_codec.h"
#include "client/store/row_codec.h"

#define CHUNK_EVENTS 32768
#define RUN_EVENTS 1024 // encoded at a time, while they are in the cache

// The present is restated after this many events for each that it takes, so it costs little room.
#define EVENTS_PER_RESTATED 256

struct recording_writer {
	struct chunk_store *store;
	struct writer_options options;
	size_t chunk_events;
	struct model *facts;

	struct model *model; // of the segment; NULL between segments
	struct row_encoder rows;
	size_t losses_written;
	struct present present;
	size_t restated_count, events_since_restated;

	struct pending_chunk *chunk; // being filled
	size_t event_count, model_size_before;
	int64_t time;
	struct event_encoder encoders[EVENT_SET_COUNT];
	ARRAY(bool) involved; // by thread
};

int recording_writer_create(const char *path, const struct writer_options *options,
			    struct recording_writer **writer_ret, struct error *err)
{
	AUTO(recording_writer_cleanup) struct recording_writer *writer = calloc(1, sizeof(*writer));
	if (!writer || !(writer->facts = model_create()))
		return error_no_memory(err);
	if (options)
		writer->options = *options;
	// A chunk has to be a small part of the limit.
	writer->chunk_events = MIN(writer->options.max_bytes / 256 ?: INT64_MAX, CHUNK_EVENTS);
	int result = chunk_store_open(path, &writer->options, writer->facts, &writer->store, err);
	if (result == 0)
		*writer_ret = TAKE_PTR(writer);
	return result;
}

void recording_writer_destroy(struct recording_writer *writer)
{
	if (!writer)
		return;
	if (writer->store)
		chunk_store_close(writer->store, NULL, &(struct error){ "" });
	pending_chunk_cleanup(&writer->chunk);
	for (size_t i = 0; i < EVENT_SET_COUNT; i++)
		column_writer_deinit(&writer->encoders[i].columns);
	column_writer_deinit(&writer->rows.columns);
	present_deinit(&writer->present);
	model_destroy(writer->facts);
	free(writer->involved.items);
	free(writer);
}

const struct model *recording_writer_facts(const struct recording_writer *writer)
{
	return writer->facts;
}

struct writer_progress recording_writer_progress(const struct recording_writer *writer)
{
	return writer->store ? chunk_store_progress(writer->store) : (struct writer_progress){ 0 };
}

static int restate_present(struct recording_writer *writer)
{
	AUTO(event_list_deinit) struct event_list list = { 0 };
	present_restate(&writer->present, writer->time, EVENTS_ALL, &list);
	writer->restated_count = list.events.count;
	writer->events_since_restated = 0;
	struct event_encoder *idle_encoder = &writer->encoders[0];
	events_encode(idle_encoder, list.events.items, list.events.count);
	if (list.out_of_memory || writer->present.out_of_memory)
		return -ENOMEM;
	return events_pack(idle_encoder, &writer->chunk->blocks[BLOCK_PRESENT]);
}

static int open_chunk(struct recording_writer *writer)
{
	pending_chunk_cleanup(&writer->chunk);
	if (!(writer->chunk = calloc(1, sizeof(*writer->chunk))))
		return -ENOMEM;
	writer->chunk->index.start_time = writer->time;
	writer->event_count = 0;
	writer->model_size_before = model_size(writer->model);
	bool due = writer->events_since_restated >=
		   MAX(writer->restated_count * EVENTS_PER_RESTATED, CHUNK_EVENTS);
	return due ? restate_present(writer) : 0;
}

int recording_writer_begin(struct recording_writer *writer, struct model *model,
			   const struct event_batch *present, struct error *err)
{
	writer->model = model;
	model->keeps_changes = true;
	memset(writer->rows.written, 0, sizeof(writer->rows.written));
	writer->losses_written = 1;
	writer->events_since_restated = 0;
	present_deinit(&writer->present);
	int64_t earlier_end = writer->facts->info.end_time;
	if (!present)
		writer->time = MAX(model->info.start_time, earlier_end);
	if (open_chunk(writer) < 0)
		return error_no_memory(err);
	writer->chunk->begins_segment = true;

	if (present) {
		present_follow(&writer->present, model, present->events, present->count);
		return restate_present(writer) < 0 ? error_no_memory(err) : 0;
	}
	if (earlier_end)
		writer->chunk->index.contents = CHUNK_AFTER_GAP;
	return 0;
}

// Returns the info, and the clocks and losses that the file lacks.
static struct model *new_facts(struct recording_writer *writer)
{
	const struct model *model = writer->model;
	struct model *known = writer->facts;
	struct capture_info info = model->info;
	info.end_time = writer->time;
	info.cpus = MAX(info.cpus, known->info.cpus);
	info.flags |= known->info.flags;
	info.flight_recorder = writer->options.keep_ns || writer->options.max_bytes;
	info.finished = false;
	model_set_info(known, info);
	known->last_serial = model->last_serial;

	AUTO(model_cleanup) struct model *facts = model_create();
	if (!facts)
		return NULL;
	model_set_info(facts, info);
	facts->last_serial = model->last_serial;
	for (size_t i = 1; i < model->clocks.count; i++) {
		struct clock_reading reading = model->clocks.items[i];
		if (known->clocks.count > 1 &&
		    reading.time <= known->clocks.items[known->clocks.count - 1].time)
			continue;
		model_add_clocks(known, reading);
		model_add_clocks(facts, reading);
	}
	for (; writer->losses_written < model->losses.count; writer->losses_written++)
		model_add_loss(facts, model->losses.items[writer->losses_written]);
	return facts->out_of_memory || known->out_of_memory ? NULL : TAKE_PTR(facts);
}

static int pack_events(struct recording_writer *writer)
{
	struct pending_chunk *chunk = writer->chunk;
	chunk->index.end_time = writer->time;
	const bool *involved = writer->involved.items;
	size_t count = MIN(writer->involved.capacity, writer->model->threads.count);
	for (const bool *at = involved;
	     count && (at = memchr(at, true, count - (at - involved)));) {
		tid_filter_add(&chunk->index.tids, writer->model->threads.items[at - involved].tid);
		writer->involved.items[at - involved] = false;
	}
	for (size_t i = 0; i < EVENT_SET_COUNT; i++)
		if (events_pack(&writer->encoders[i], &chunk->blocks[i]) < 0)
			return -ENOMEM;
	return 0;
}

int recording_writer_flush(struct recording_writer *writer, struct error *err)
{
	if (!writer->chunk || pack_events(writer) < 0)
		return error_no_memory(err);
	for (int more_rows = 1; more_rows;) {
		struct pending_chunk *chunk = writer->chunk;
		more_rows = rows_encode(&writer->rows, writer->model, &chunk->blocks[BLOCK_ROWS]);
		if (more_rows < 0 || writer->model->out_of_memory ||
		    (!more_rows && !(chunk->facts = new_facts(writer))))
			return error_no_memory(err);
		chunk->index.end_time = writer->time;
		int result = chunk_store_put(writer->store, TAKE_PTR(writer->chunk), err);
		if (open_chunk(writer) < 0)
			return error_no_memory(err);
		if (result < 0)
			return result;
	}
	return 0;
}

// Returns how many of the leading events belong to the set of the first.
static size_t note_run(struct recording_writer *writer, const struct event *events, size_t count)
{
	uint32_t set = event_set_of(events->kind);
	bool *involved = writer->involved.items;
	size_t length = 0;
	for (; length < count; length++) {
		const struct event *event = &events[length];
		bool has_partner = event->kind == EVENT_SWITCH || event->kind == EVENT_WAKEUP;
		if (has_partner ? set != EVENTS_SCHEDULING : set != event_set_of(event->kind))
			break;
		involved[event->thread] = true;
		if (has_partner)
			involved[event->kind == EVENT_SWITCH ? event->switched.previous
							     : event->wakeup.waker] = true;
	}
	return length;
}

int recording_writer_add(struct recording_writer *writer, const struct event_batch *batch,
			 struct error *err)
{
	if (ARRAY_RESERVE(&writer->involved, writer->model->threads.count) < 0)
		return error_no_memory(err);
	for (size_t done = 0, count; done < batch->count; done += count) {
		const struct event *run = &batch->events[done];
		count = note_run(writer, run, MIN(batch->count - done, RUN_EVENTS));
		events_encode(&writer->encoders[__builtin_ctz(event_set_of(run->kind))], run,
			      count);
		present_follow(&writer->present, writer->model, run, count);
		writer->time = run[count - 1].time;
		writer->events_since_restated += count;
		writer->event_count += count;
		int result = writer->event_count < writer->chunk_events
				     ? 0
				     : recording_writer_flush(writer, err);
		if (result < 0)
			return result;
	}
	writer->time = MAX(writer->time, batch->time);
	size_t max_bytes = (size_t)writer->options.max_bytes;
	bool many_rows =
		max_bytes && model_size(writer->model) - writer->model_size_before > max_bytes / 64;
	return many_rows ? recording_writer_flush(writer, err) : 0;
}

int recording_writer_wait(struct recording_writer *writer, struct error *err)
{
	return chunk_store_wait(writer->store, err);
}

int recording_writer_end(struct recording_writer *writer, struct error *err)
{
	if (!writer->model)
		return 0;
	writer->time = MAX(writer->time, writer->model->info.end_time);
	int result = recording_writer_flush(writer, err);
	writer->model = NULL;
	return result;
}

void recording_writer_note_failure(struct recording_writer *writer, const char *reason)
{
	writer->facts->info.failure = model_intern_string(writer->facts, reason);
}

int recording_writer_finish(struct recording_writer *writer, struct error *err)
{
	int result = recording_writer_end(writer, err);
	struct model *facts = writer->facts;
	facts->info.finished = true;
	facts->clocks.count = 1; // They are in the file.
	if (result < 0)
		recording_writer_note_failure(writer, err->message);
	return chunk_store_close(TAKE_PTR(writer->store), facts, err) ?: result;
}

// Reads a range of a recording, a chunk at a time.
#include "client/model/present.h"
#include "client/store/event_codec.h"
#include "client/store/recording_file.h"

struct recording_reader {
	struct recording *recording;
	int64_t since, until;
	uint32_t sets;
	struct tid_filter tids;
	bool skips_chunks;

	size_t next_chunk;
	bool started; // has stated the present at `since`
	size_t follow_until; // the last chunk that needs the present
	struct present present;
	bool gap_closed; // the one before the next chunk
	struct event_batch held; // follows the restated present
	uint32_t last_loss;

	byte_buffer block;
	struct prediction prediction;
	struct event_list lists[BLOCK_PRESENT + 1], merged[2], made;
};

void recording_reader_close(struct recording_reader *reader)
{
	if (!reader)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(reader->lists); i++)
		event_list_deinit(&reader->lists[i]);
	for (size_t i = 0; i < ARRAY_SIZE(reader->merged); i++)
		event_list_deinit(&reader->merged[i]);
	event_list_deinit(&reader->made);
	present_deinit(&reader->present);
	free(reader->block.items);
	free(reader);
}

// Finds the row of a loss event. Several can have the same time.
static uint32_t loss_at(struct recording_reader *reader, int64_t time)
{
	const struct model *model = reader->recording->model;
	uint32_t id = reader->last_loss + 1;
	while (id < model->losses.count && model->losses.items[id].time < time)
		id++;
	bool found = id < model->losses.count && model->losses.items[id].time == time;
	reader->last_loss = found ? id : id - 1;
	return found ? id : 0;
}

static bool has_loss_within(const struct recording_reader *reader, const struct chunk *chunk)
{
	const struct model *model = reader->recording->model;
	return reader->last_loss + 1 < model->losses.count &&
	       model->losses.items[reader->last_loss + 1].time <= chunk->end_time;
}

static int decode_block(struct recording_reader *reader, size_t place, enum block_kind kind,
			struct error *err)
{
	struct recording *recording = reader->recording;
	const struct chunk *chunk = &recording->chunks.items[place];
	struct segment *segment = recording_segment_of(recording, place);
	struct event_list *list = &reader->lists[kind];
	int result = recording_fetch(recording, chunk, kind, &reader->block, err);
	if (result < 0)
		return result;
	struct event_bounds bounds = { chunk->start_time, chunk->end_time, segment->limits };
	result = events_decode(reader->block.items, reader->block.count, &bounds,
			       &reader->prediction, list);
	if (result < 0)
		return recording_codec_result(recording, result, err);

	struct event *events = list->events.items;
	for (size_t i = 0; segment->ids.to && i < list->events.count; i++)
		model_copy_event(&segment->ids, &events[i], (struct io_request *)events[i].io);
	if (kind != BLOCK_SCHEDULING || !has_loss_within(reader, chunk))
		return 0;
	for (size_t i = 0; i < list->events.count; i++)
		if (events[i].kind == EVENT_LOSS)
			events[i].loss = loss_at(reader, events[i].time);
	return 0;
}

// At the same time, a thread's other events come after its start and before its end.
static inline bool goes_first(const struct event *scheduling, const struct event *other)
{
	return scheduling->time < other->time ||
	       (scheduling->time == other->time && scheduling->kind != EVENT_THREAD_END);
}

static int merge(struct event_batch first, struct event_batch second, struct event_list *list)
{
	if (ARRAY_RESERVE(&list->events, first.count + second.count) < 0)
		return -ENOMEM;
	struct event *out = list->events.items;
	size_t taken = 0;
	for (size_t i = 0; i < second.count; i++) {
		while (taken < first.count && goes_first(&first.events[taken], &second.events[i]))
			*out++ = first.events[taken++];
		*out++ = second.events[i];
	}
	memcpy(out, first.events + taken, (first.count - taken) * sizeof(*out));
	list->events.count = first.count + second.count;
	return 0;
}

// The sparse sets are merged first, so that scheduling events are copied once at most.
static int decode_chunk(struct recording_reader *reader, size_t place, uint32_t sets,
			struct event_batch *batch, struct error *err)
{
	const struct chunk *chunk = &reader->recording->chunks.items[place];
	*batch = (struct event_batch){ .time = chunk->end_time };
	size_t merges = 0;
	for (int kind = EVENT_SET_COUNT - 1; kind >= 0; kind--) {
		if (!(chunk->contents & sets & 1U << kind))
			continue;
		int result = decode_block(reader, place, kind, err);
		if (result < 0)
			return result;
		struct event_list *list = &reader->lists[kind];
		if (!list->events.count)
			continue;
		if (batch->count) {
			struct event_list *merged = &reader->merged[merges++ % 2];
			if (merge(event_list_batch(list, 0), *batch, merged) < 0)
				return error_no_memory(err);
			list = merged;
		}
		*batch = event_list_batch(list, chunk->end_time);
	}
	return 0;
}

static void follow(struct recording_reader *reader, const struct event *events, size_t count)
{
	present_follow(&reader->present, reader->recording->model, events, count);
}

// Finds the state at the start of the chunk at `place`, from where it was last restated.
static int find_present(struct recording_reader *reader, size_t place, struct error *err)
{
	const struct chunk *chunks = reader->recording->chunks.items;
	size_t first = place;
	while (chunks[first].id != chunks[first].segment &&
	       !(chunks[first].contents & 1U << BLOCK_PRESENT))
		first--;
	if (chunks[first].contents & 1U << BLOCK_PRESENT) {
		int result = decode_block(reader, first, BLOCK_PRESENT, err);
		if (result < 0)
			return result;
		const struct event_list *list = &reader->lists[BLOCK_PRESENT];
		follow(reader, list->events.items, list->events.count);
	}
	for (; first < place; first++) {
		struct event_batch batch;
		int result = decode_chunk(
			reader, first, reader->sets & (EVENTS_SCHEDULING | EVENTS_IO), &batch, err);
		if (result < 0)
			return result;
		follow(reader, batch.events, batch.count);
	}
	return 0;
}

int recording_reader_open(struct recording *recording, const struct read_request *request,
			  struct recording_reader **reader_ret, struct error *err)
{
	int result = recording_load(recording, request->since, request->until, err);
	if (result < 0)
		return result;
	AUTO(recording_reader_cleanup) struct recording_reader *reader = calloc(1, sizeof(*reader));
	if (!reader)
		return error_no_memory(err);
	reader->recording = recording;
	reader->since = MAX(request->since, recording->model->info.start_time);
	reader->until = request->until;
	reader->sets = request->events;
	reader->skips_chunks = request->tid_count;
	for (size_t i = 0; i < request->tid_count; i++)
		tid_filter_add(&reader->tids, request->tids[i]);

	reader->next_chunk = recording_chunk_at(recording, reader->since);
	reader->gap_closed = true;
	for (size_t place = reader->next_chunk; place < recording->chunks.count; place++)
		if (recording->chunks.items[place].contents & CHUNK_AFTER_GAP)
			reader->follow_until = place;
	if (request->until == TIME_NEVER && !recording->model->info.finished)
		reader->follow_until = SIZE_MAX; // A gap may yet come: see follow.h.
	if (reader->sets & (EVENTS_SCHEDULING | EVENTS_IO))
		result = find_present(reader, reader->next_chunk, err);
	if (result == 0)
		*reader_ret = TAKE_PTR(reader);
	return result;
}

static int read_chunk(struct recording_reader *reader, struct event_batch *batch, struct error *err)
{
	size_t place = reader->next_chunk++;
	bool skipped =
		reader->skips_chunks &&
		!tid_filters_meet(&reader->tids, &reader->recording->chunks.items[place].tids);
	int result = decode_chunk(reader, place, skipped ? 0 : reader->sets, batch, err);
	while (batch->count && batch->events[batch->count - 1].time > reader->until)
		batch->count--;
	batch->time = MIN(batch->time, reader->until);
	reader->gap_closed = false;
	return result;
}

static int give_made(struct recording_reader *reader, int64_t time, struct event_batch *batch,
		     struct error *err)
{
	if (reader->made.out_of_memory || reader->present.out_of_memory)
		return error_no_memory(err);
	*batch = event_list_batch(&reader->made, time);
	return 1;
}

static int start(struct recording_reader *reader, struct event_batch *batch, struct error *err)
{
	struct event_batch *held = &reader->held;
	int result = read_chunk(reader, held, err);
	if (result < 0)
		return result;
	size_t early = 0;
	while (early < held->count && held->events[early].time < reader->since)
		early++;
	follow(reader, held->events, early);
	if (early) {
		held->events += early;
		held->count -= early;
	}
	reader->started = true;
	if (reader->since <= MIN(reader->until, reader->recording->model->info.end_time))
		present_restate(&reader->present, reader->since, reader->sets, &reader->made);
	return give_made(reader, reader->since, batch, err);
}

// Nobody knows what became of the threads during a gap.
static int close_gap(struct recording_reader *reader, struct event_batch *batch, struct error *err)
{
	int64_t time = reader->recording->chunks.items[reader->next_chunk - 1].end_time;
	event_list_clear(&reader->made);
	if (reader->sets & EVENTS_SCHEDULING)
		present_end_threads(&reader->present, time, &reader->made);
	int result = give_made(reader, time, batch, err);
	present_deinit(&reader->present);
	reader->gap_closed = true;
	return result;
}

int recording_read(struct recording_reader *reader, struct event_batch *batch_ret,
		   struct error *err)
{
	if (!reader->started)
		return start(reader, batch_ret, err);
	if (reader->held.count) {
		*batch_ret = TAKE(reader->held, (struct event_batch){ 0 });
	} else {
		if (reader->next_chunk == reader->recording->chunks.count)
			return 0;
		const struct chunk *chunk = &reader->recording->chunks.items[reader->next_chunk];
		if (chunk->contents & CHUNK_AFTER_GAP && !reader->gap_closed &&
		    chunk[-1].end_time <= reader->until)
			return close_gap(reader, batch_ret, err);
		if (chunk->start_time > reader->until)
			return 0;
		int result = read_chunk(reader, batch_ret, err);
		if (result < 0)
			return result;
	}
	if (reader->next_chunk <= reader->follow_until)
		follow(reader, batch_ret->events, batch_ret->count);
	return 1;
}

#include "client/store/event_codec.h"

// Each event has a tag. Its low bits are an enum move_type; for MOVE_NONE the rest is the kind.
enum {
	TAG_TYPE = 0x3,
	TAG_KIND_SHIFT = 2,

	TAG_THREAD = 0xc, // one of the next three, or 0 if the thread is stored
	TAG_FIRST_GUESS = 0x4,
	TAG_SECOND_GUESS = 0x8,
	TAG_NEAR_THREAD = 0xc,
	TAG_HAS_CPU = 0x10,
	TAG_HAS_PARTNER = 0x20,
	TAG_HAS_DETAIL = 0x40,
};

// Like intervals share columns: those between two given types of move on one CPU, and all the
// others.
#define TIME_CONTEXTS 10

enum {
	COLUMN_TAG,
	COLUMN_TIME_LOW, // a byte
	COLUMN_TIME_HIGH = COLUMN_TIME_LOW + TIME_CONTEXTS,
	COLUMN_CPU = COLUMN_TIME_HIGH + TIME_CONTEXTS,
	COLUMN_THREAD,
	COLUMN_WOKEN_NEARNESS,
	COLUMN_QUEUE_NEARNESS,
	COLUMN_PARTNER,
	COLUMN_DETAIL_ID,
	COLUMN_DETAIL_REST,
	MOVE_COLUMNS,
	COLUMN_OTHER_THREAD = MOVE_COLUMNS,
	COLUMN_OTHER_CPU,
};

#define EVENT(member, how, ...) STORED(struct event, member, how, __VA_ARGS__)
#define EVENT_ID(member, of) STORED_ID(struct event, member, PLAIN, of)
#define IO(member, how, ...) STORED(struct io_request, member, how, __VA_ARGS__)
#define THREAD(member, how) STORED(struct profilerd_thread_snapshot, member, how)
#define TASK(member, how) STORED(struct profilerd_task_snapshot, member, how)

// clang-format off
static const struct stored_field io_fields[] = {
	IO(key, DELTA), IO(submit_time, AGE), IO(start_time, AGE), IO(offset, DELTA),
	IO(length, PLAIN), IO(transferred, PLAIN), IO(status, PLAIN),
	STORED_ID(struct io_request, device, PLAIN, DEVICES),
	IO(operation, PLAIN, .limit = PROFILERD_IO_DISCARD + 1), IO(flags, PLAIN), { 0 },
};

static const struct stored_field thread_snapshot_fields[] = {
	THREAD(present, PLAIN), THREAD(state, PLAIN), THREAD(policy, PLAIN),
	THREAD(priority, PLAIN), THREAD(base_priority, PLAIN), THREAD(user_ns, PLAIN),
	THREAD(system_ns, PLAIN), THREAD(read_bytes, PLAIN), THREAD(write_bytes, PLAIN),
	THREAD(runnable_ns, PLAIN), THREAD(voluntary_switches, PLAIN),
	THREAD(involuntary_switches, PLAIN), THREAD(dispatch_queue, PLAIN),
	THREAD(max_priority, PLAIN), THREAD(cpu_usage, PLAIN), THREAD(run_mode, PLAIN),
	THREAD(suspend_count, PLAIN), THREAD(flags, PLAIN), { 0 },
};

static const struct stored_field task_snapshot_fields[] = {
	TASK(present, PLAIN), TASK(suspend_count, PLAIN), TASK(terminated_user_ns, PLAIN),
	TASK(terminated_system_ns, PLAIN), TASK(pageins, PLAIN), TASK(resident_bytes, PLAIN),
	TASK(flags, PLAIN), { 0 },
};

// The fields of an event have a column each from `column` on, as have those of what it points to.
static const struct layout {
	size_t column;
	struct stored_field fields[5];
	size_t detail_column;
	const struct stored_field *detail_fields;
} layouts[EVENT_KIND_COUNT] = {
	[EVENT_THREAD_STATE] = { 30, {
		EVENT(state, PLAIN, .limit = B_THREAD_EXITING + 1), EVENT(found.since, AGE),
		EVENT_ID(found.wait_object, WAIT_OBJECTS), EVENT_ID(found.stack, STACKS) } },
	[EVENT_EXEC] = { 34, { STORED_ID(struct event, team, DELTA, TEAMS) } },
	[EVENT_BLOCKED_STACK] = { 35, { EVENT_ID(sample.stack, STACKS), EVENT(sample.weight, PLAIN) } },
	[EVENT_SAMPLE] = { 35, { EVENT_ID(sample.stack, STACKS), EVENT(sample.weight, PLAIN) } },
	[EVENT_IO_BEGIN] = { .detail_column = 37, io_fields },
	[EVENT_IO_END] = { .detail_column = 47, io_fields },
	[EVENT_THREAD_SNAPSHOT] = { .detail_column = 57, thread_snapshot_fields },
	[EVENT_TASK_SNAPSHOT] = { 75, { STORED_ID(struct event, task.team, DELTA, TEAMS) },
				  76, task_snapshot_fields },
};
// clang-format on

// Makes room for `count` events in the columns that are written without a check.
static bool reserve_moves(struct column_writer *writer, size_t count)
{
	for (byte_buffer *column = writer->columns; column < writer->columns + MOVE_COLUMNS;
	     column++)
		if (ARRAY_RESERVE(column, column->count + count * NUMBER_MAX_SIZE) < 0)
			writer->out_of_memory = true;
	return !writer->out_of_memory;
}

static inline void put_byte(uint8_t **end, unsigned byte)
{
	*(*end)++ = (uint8_t)byte;
}

static inline size_t time_context(unsigned tag, const struct prediction *prediction)
{
	return tag & TAG_HAS_CPU ? 0 : 3 * prediction->type_index + (tag & TAG_TYPE);
}

static inline size_t nearness_column(const struct move *move)
{
	return move->type == MOVE_WAKEUP ? COLUMN_WOKEN_NEARNESS : COLUMN_QUEUE_NEARNESS;
}

static inline void put_elapsed(uint8_t **ends, size_t context, uint64_t elapsed)
{
	put_byte(&ends[COLUMN_TIME_LOW + context], elapsed & 0xff);
	put_number(&ends[COLUMN_TIME_HIGH + context], elapsed >> 8);
}

static inline unsigned encode_thread(uint8_t **ends, struct prediction *prediction,
				     const struct move *move)
{
	if (move->thread == first_guess(prediction, move))
		return TAG_FIRST_GUESS;
	if (move->thread == second_guess(prediction, move))
		return TAG_SECOND_GUESS;
	uint8_t nearness = nearness_of(prediction, move);
	if (move->thread == near_thread(prediction, move, nearness)) {
		put_byte(&ends[nearness_column(move)], nearness);
		return TAG_NEAR_THREAD;
	}
	put_number(&ends[COLUMN_THREAD], move->thread);
	return 0;
}

static inline unsigned encode_move(uint8_t **ends, struct prediction *prediction, struct move move,
				   uint64_t elapsed)
{
	unsigned tag = move.type;
	if (move.cpu != prediction->cpu) {
		tag |= TAG_HAS_CPU;
		put_number(&ends[COLUMN_CPU], move.cpu ^ prediction->other_cpu);
	}
	put_elapsed(ends, time_context(tag, prediction), elapsed);
	if (move.partner != habits_of_cpu(prediction, move.cpu)->running) {
		tag |= TAG_HAS_PARTNER;
		put_number(&ends[COLUMN_PARTNER], move.partner);
	}
	tag |= encode_thread(ends, prediction, &move);

	uint64_t *detail = guess_detail(prediction, &move);
	if (move.detail != *detail) {
		tag |= TAG_HAS_DETAIL;
		put_number(&ends[COLUMN_DETAIL_ID], (uint32_t)move.detail);
		put_number(&ends[COLUMN_DETAIL_REST], move.detail >> 32);
		*detail = move.detail;
	}
	learn_move(prediction, &move);
	return tag;
}

static unsigned encode_other(struct column_writer *columns, const struct event *event)
{
	const struct layout *layout = &layouts[event->kind];
	column_put_number(columns, COLUMN_OTHER_THREAD,
			  zigzag(event->thread - columns->previous[COLUMN_OTHER_THREAD]));
	columns->previous[COLUMN_OTHER_THREAD] = event->thread;
	column_put_number(columns, COLUMN_OTHER_CPU, event->cpu);
	columns_put_fields(columns, layout->column, layout->fields, event, event->time);
	if (layout->detail_fields)
		columns_put_fields(columns, layout->detail_column, layout->detail_fields,
				   event->detail, event->time);
	return (unsigned)event->kind << TAG_KIND_SHIFT;
}

void events_encode(struct event_encoder *encoder, const struct event *events, size_t count)
{
	byte_buffer *buffers = encoder->columns.columns;
	if (!count || !reserve_moves(&encoder->columns, count))
		return;
	uint8_t *ends[MOVE_COLUMNS];
	for (size_t i = 0; i < MOVE_COLUMNS; i++)
		ends[i] = buffers[i].items + buffers[i].count;
	int64_t time = encoder->time;
	for (const struct event *event = events; event < events + count; event++) {
		uint64_t elapsed = (uint64_t)event->time - (uint64_t)time;
		time = event->time;
		unsigned tag;
		if (LIKELY(event->kind == EVENT_SWITCH || event->kind == EVENT_WAKEUP)) {
			tag = encode_move(ends, &encoder->prediction, move_of(event), elapsed);
		} else {
			tag = encode_other(&encoder->columns, event);
			put_elapsed(ends, 0, elapsed);
		}
		put_byte(&ends[COLUMN_TAG], tag);
	}
	for (size_t i = 0; i < MOVE_COLUMNS; i++)
		buffers[i].count = (size_t)(ends[i] - buffers[i].items);
	encoder->time = time;
	encoder->count += count;
}

int events_pack(struct event_encoder *encoder, byte_buffer *block)
{
	block->count = 0;
	if (!encoder->count && !encoder->columns.out_of_memory)
		return 0;
	memset(&encoder->prediction, 0, sizeof(encoder->prediction));
	encoder->count = 0;
	encoder->time = 0;
	return columns_pack(&encoder->columns, block);
}

static inline int64_t time_after(struct cursor *columns, size_t context, int64_t earlier)
{
	uint64_t elapsed = column_get_number(&columns[COLUMN_TIME_HIGH + context]) << 8 |
			   column_get_byte(&columns[COLUMN_TIME_LOW + context]);
	return (int64_t)((uint64_t)earlier + elapsed);
}

static inline uint32_t decode_thread(struct cursor *columns, struct prediction *prediction,
				     unsigned tag, const struct move *move)
{
	if ((tag & TAG_THREAD) == TAG_FIRST_GUESS)
		return first_guess(prediction, move);
	if ((tag & TAG_THREAD) == TAG_SECOND_GUESS)
		return second_guess(prediction, move);
	if ((tag & TAG_THREAD) == TAG_NEAR_THREAD)
		return near_thread(prediction, move,
				   column_get_byte(&columns[nearness_column(move)]));
	return (uint32_t)column_get_number(&columns[COLUMN_THREAD]);
}

// `time` is that of the event before. What a guess repeats has passed its check already.
static inline bool decode_move(struct cursor *columns, struct prediction *prediction, unsigned tag,
			       const struct id_limits *limits, int64_t time, struct event *event)
{
	struct move move = { .type = tag & TAG_TYPE, .cpu = prediction->cpu };
	if (tag & TAG_HAS_CPU) {
		move.cpu =
			(uint32_t)column_get_number(&columns[COLUMN_CPU]) ^ prediction->other_cpu;
		if (move.cpu >= limits->cpus)
			return false;
	}
	time = time_after(columns, time_context(tag, prediction), time);
	move.partner = habits_of_cpu(prediction, move.cpu)->running;
	if (tag & TAG_HAS_PARTNER) {
		move.partner = (uint32_t)column_get_number(&columns[COLUMN_PARTNER]);
		if (move.partner >= limits->rows[MODEL_THREADS])
			return false;
	}
	move.thread = decode_thread(columns, prediction, tag, &move);

	uint64_t *detail = guess_detail(prediction, &move);
	if (tag & TAG_HAS_DETAIL) {
		uint64_t id = column_get_number(&columns[COLUMN_DETAIL_ID]);
		if (id >=
		    limits->rows[move.type == MOVE_WAKEUP ? MODEL_STACKS : MODEL_WAIT_OBJECTS])
			return false;
		*detail = column_get_number(&columns[COLUMN_DETAIL_REST]) << 32 | id;
	}
	move.detail = *detail;
	learn_move(prediction, &move);
	move_to_event(&move, time, event);
	return move.thread < limits->rows[MODEL_THREADS];
}

static bool decode_other(struct column_reader *reader, unsigned kind,
			 const struct id_limits *limits, struct event_list *list,
			 struct event *event)
{
	uint64_t thread = reader->previous[COLUMN_OTHER_THREAD] +=
		unzigzag(column_get_number(&reader->columns[COLUMN_OTHER_THREAD]));
	uint64_t cpu = column_get_number(&reader->columns[COLUMN_OTHER_CPU]);
	if (kind >= EVENT_KIND_COUNT || kind == EVENT_SWITCH || kind == EVENT_WAKEUP ||
	    thread >= limits->rows[MODEL_THREADS] || cpu >= limits->cpus)
		return false;

	const struct layout *layout = &layouts[kind];
	*event = (struct event){ event->time, (uint32_t)thread, (uint16_t)cpu, (uint8_t)kind };
	columns_get_fields(reader, layout->column, layout->fields, event, event->time);
	if (layout->detail_fields) {
		union event_detail *detail = event_list_add_detail(list);
		if (!detail)
			return false;
		memset(detail, 0, sizeof(*detail));
		columns_get_fields(reader, layout->detail_column, layout->detail_fields, detail,
				   event->time);
		event->detail = detail;
		if (!fields_are_valid(layout->detail_fields, detail, limits))
			return false;
	}
	return fields_are_valid(layout->fields, event, limits);
}

int events_decode(const void *block, size_t size, const struct event_bounds *bounds,
		  struct prediction *prediction, struct event_list *list)
{
	event_list_clear(list);
	struct column_reader reader;
	struct cursor *columns = reader.columns;
	if (!columns_unpack(&reader, block, size) || columns[COLUMN_TAG].left > BLOCK_MAX_EVENTS)
		return -EBADMSG;
	size_t count = columns[COLUMN_TAG].left;
	const uint8_t *tags = cursor_take(&columns[COLUMN_TAG], count);
	if (ARRAY_RESERVE(&list->events, count) < 0)
		return -ENOMEM;
	memset(prediction, 0, sizeof(*prediction));

	const struct id_limits limits = bounds->limits;
	struct event *event = list->events.items;
	int64_t time = 0, earliest = bounds->start_time;
	for (size_t i = 0; i < count; i++, event++) {
		unsigned tag = tags[i];
		bool valid;
		if (LIKELY(tag & TAG_TYPE)) {
			valid = decode_move(columns, prediction, tag, &limits, time, event);
		} else {
			event->time = time_after(columns, 0, time);
			valid = decode_other(&reader, tag >> TAG_KIND_SHIFT, &limits, list, event);
		}
		if (UNLIKELY(!valid || event->time < earliest))
			return list->out_of_memory ? -ENOMEM : -EBADMSG;
		earliest = time = event->time;
	}
	if (earliest > bounds->end_time || !columns_all_read(&reader))
		return -EBADMSG;
	list->events.count = count;
	return 0;
}

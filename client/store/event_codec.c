#include "client/store/event_codec.h"

// Each event has a tag. Its low bits are an enum move_type; for MOVE_NONE the rest is the kind.
enum {
	TAG_TYPE = 0x3,
	TAG_KIND_SHIFT = 2,
	TAG_GUESS_SHIFT = 2, // two bits: the right guess at the thread, or 0
	TAG_HAS_CPU = 0x10,
	TAG_HAS_PARTNER = 0x20,
	TAG_HAS_DETAIL = 0x40,
};

enum {
	COLUMN_TAG,
	// For each move type, the low byte of the time since the event before, and the rest.
	COLUMN_TIME_LOW,
	COLUMN_TIME_HIGH = COLUMN_TIME_LOW + 4,
	COLUMN_CPU = COLUMN_TIME_HIGH + 4,
	COLUMN_THREAD,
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
	[EVENT_THREAD_STATE] = { 16, {
		EVENT(state, PLAIN, .limit = B_THREAD_EXITING + 1), EVENT(found.since, AGE),
		EVENT_ID(found.wait_object, WAIT_OBJECTS), EVENT_ID(found.stack, STACKS) } },
	[EVENT_EXEC] = { 20, { STORED_ID(struct event, team, DELTA, TEAMS) } },
	[EVENT_BLOCKED_STACK] = { 21, { EVENT_ID(sample.stack, STACKS), EVENT(sample.weight, PLAIN) } },
	[EVENT_SAMPLE] = { 21, { EVENT_ID(sample.stack, STACKS), EVENT(sample.weight, PLAIN) } },
	[EVENT_IO_BEGIN] = { .detail_column = 23, io_fields },
	[EVENT_IO_END] = { .detail_column = 33, io_fields },
	[EVENT_THREAD_SNAPSHOT] = { .detail_column = 43, thread_snapshot_fields },
	[EVENT_TASK_SNAPSHOT] = { 61, { STORED_ID(struct event, task.team, DELTA, TEAMS) },
				  62, task_snapshot_fields },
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

static inline void put_byte(byte_buffer *column, unsigned byte)
{
	column->items[column->count++] = (uint8_t)byte;
}

static inline unsigned encode_move(byte_buffer *columns, struct prediction *prediction,
				   struct move move)
{
	unsigned tag = move.type;
	if (move.cpu != prediction->cpu) {
		tag |= TAG_HAS_CPU;
		buffer_put_number(&columns[COLUMN_CPU], move.cpu ^ prediction->other_cpu);
	}
	if (move.partner != habits_of_cpu(prediction, move.cpu)->running) {
		tag |= TAG_HAS_PARTNER;
		buffer_put_number(&columns[COLUMN_PARTNER], move.partner);
	}
	if (move.thread == guess_thread(prediction, &move, 1))
		tag |= 1 << TAG_GUESS_SHIFT;
	else if (move.thread == guess_thread(prediction, &move, 2))
		tag |= 2 << TAG_GUESS_SHIFT;
	else if (move.thread == guess_thread(prediction, &move, 3))
		tag |= 3 << TAG_GUESS_SHIFT;
	else
		buffer_put_number(&columns[COLUMN_THREAD],
				  zigzag((uint64_t)move.thread - move.partner));

	uint64_t *detail = guess_detail(prediction, &move);
	if (move.detail != *detail) {
		tag |= TAG_HAS_DETAIL;
		buffer_put_number(&columns[COLUMN_DETAIL_ID], (uint32_t)move.detail);
		buffer_put_number(&columns[COLUMN_DETAIL_REST], move.detail >> 32);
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
	byte_buffer *columns = encoder->columns.columns;
	if (!reserve_moves(&encoder->columns, count))
		return;
	int64_t time = encoder->time;
	for (const struct event *event = events; event < events + count; event++) {
		unsigned tag = LIKELY(event->kind == EVENT_SWITCH || event->kind == EVENT_WAKEUP)
				       ? encode_move(columns, &encoder->prediction, move_of(event))
				       : encode_other(&encoder->columns, event);
		uint64_t elapsed = (uint64_t)event->time - (uint64_t)time;
		time = event->time;
		put_byte(&columns[COLUMN_TAG], tag);
		put_byte(&columns[COLUMN_TIME_LOW + (tag & TAG_TYPE)], elapsed & 0xff);
		buffer_put_number(&columns[COLUMN_TIME_HIGH + (tag & TAG_TYPE)], elapsed >> 8);
	}
	encoder->time = time;
	encoder->count += count;
}

int events_pack(struct event_encoder *encoder, byte_buffer *block)
{
	block->count = 0;
	if (!encoder->count && !encoder->columns.out_of_memory)
		return 0;
	if (encoder->columns.columns[COLUMN_TIME_LOW].count != encoder->count)
		memset(&encoder->prediction, 0, sizeof(encoder->prediction));
	encoder->count = 0;
	encoder->time = 0;
	return columns_pack(&encoder->columns, block);
}

// Only what comes from a column needs a check: guesses repeat what has passed one.
static inline bool decode_move(struct cursor *columns, struct prediction *prediction, unsigned tag,
			       const struct id_limits *limits, struct move *move)
{
	*move = (struct move){ .type = tag & TAG_TYPE, .cpu = prediction->cpu };
	if (tag & TAG_HAS_CPU) {
		move->cpu =
			(uint32_t)column_get_number(&columns[COLUMN_CPU]) ^ prediction->other_cpu;
		if (move->cpu >= limits->cpus)
			return false;
	}
	move->partner = habits_of_cpu(prediction, move->cpu)->running;
	if (tag & TAG_HAS_PARTNER) {
		move->partner = (uint32_t)column_get_number(&columns[COLUMN_PARTNER]);
		if (move->partner >= limits->rows[MODEL_THREADS])
			return false;
	}
	unsigned guess = tag >> TAG_GUESS_SHIFT & 3;
	move->thread = guess ? guess_thread(prediction, move, guess)
			     : move->partner + (uint32_t)unzigzag(
						       column_get_number(&columns[COLUMN_THREAD]));

	uint64_t *detail = guess_detail(prediction, move);
	if (tag & TAG_HAS_DETAIL) {
		uint64_t id = column_get_number(&columns[COLUMN_DETAIL_ID]);
		if (id >=
		    limits->rows[move->type == MOVE_WAKEUP ? MODEL_STACKS : MODEL_WAIT_OBJECTS])
			return false;
		*detail = column_get_number(&columns[COLUMN_DETAIL_REST]) << 32 | id;
	}
	move->detail = *detail;
	learn_move(prediction, move);
	return move->thread < limits->rows[MODEL_THREADS];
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
	if (columns[COLUMN_TIME_LOW].left != count)
		memset(prediction, 0, sizeof(*prediction));

	const struct id_limits limits = bounds->limits;
	struct event *events = list->events.items;
	int64_t time = 0, earliest = bounds->start_time;
	for (size_t i = 0; i < count; i++) {
		unsigned tag = tags[i], type = tag & TAG_TYPE;
		uint64_t elapsed = column_get_number(&columns[COLUMN_TIME_HIGH + type]) << 8 |
				   column_get_byte(&columns[COLUMN_TIME_LOW + type]);
		time = (int64_t)((uint64_t)time + elapsed);
		if (time < earliest)
			return -EBADMSG;
		earliest = time;

		struct move move;
		if (UNLIKELY(type == MOVE_NONE)) {
			events[i].time = time;
			if (!decode_other(&reader, tag >> TAG_KIND_SHIFT, &limits, list,
					  &events[i]))
				return list->out_of_memory ? -ENOMEM : -EBADMSG;
		} else if (decode_move(columns, prediction, tag, &limits, &move)) {
			move_to_event(&move, time, &events[i]);
		} else {
			return -EBADMSG;
		}
	}
	if (earliest > bounds->end_time || !columns_all_read(&reader))
		return -EBADMSG;
	list->events.count = count;
	return 0;
}

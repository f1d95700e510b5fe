// Builds the index, and finds the pieces of a range.
#include <string.h>

#include "base/clock.h"
#include "client/analysis/history.h"
#include "client/analysis/index/internal.h"

// A slice has at least this many pieces, and more where many threads share it: each costs room.
#define SLICE_PIECES 40000
#define PIECES_PER_CROSSING 192
#define SLICE_MAX_PIECES 1000000
#define USUAL_SLICE_COUNT 2048
// Old events are forgotten a slice at a time.
#define SLICE_NS (5 * NS_PER_S)
#define CACHED_PIECES 600000

// Most threads do what they did the last time, which saves a look-up.
struct latest_habits {
	uint32_t actor; // the index's
	struct latest_habit {
		uint32_t number; // 1 + its place; 0 if none
		uint32_t stack, wait_object, traits;
	} by_state[STATE_COUNT];
};

static struct slice *last_slice(const struct time_index *index)
{
	return &index->slices.items[index->slices.count - 1];
}

static uint32_t add_actor(struct time_index *index, struct actor actor)
{
	uint64_t key = key_pair(actor.thread, actor.team);
	uint32_t number = (uint32_t)id_map_get_number(&index->actor_numbers, key);
	if (number || !actor.thread)
		return number;
	must(id_map_set_number(&index->actor_numbers, key, index->actors.count));
	must(ARRAY_PUSH(&index->actors, actor));
	return (uint32_t)index->actors.count - 1;
}

// Each pass numbers its actors in its own way.
static uint32_t actor_of(struct collector *collector, uint32_t actor)
{
	struct latest_habits *latest = ARRAY_AT(&collector->latest, actor);
	if (!latest->actor)
		latest->actor =
			add_actor(collector->index, collector->observer.pass->actors.items[actor]);
	return latest->actor;
}

static enum shade shade_of(const struct model *model, const struct habit *habit)
{
	if (!habit->actor)
		return SHADE_OUTSIDE;
	if (habit->state != STATE_BLOCKED)
		return state_is_runnable(habit->state) ? SHADE_RUNNABLE : SHADE_RUNNING;
	return model->wait_objects.items[habit->wait_object].kind == PROFILERD_WAIT_IO
		       ? SHADE_IO
		       : SHADE_BLOCKED;
}

static uint32_t add_habit(struct time_index *index, struct habit habit)
{
	habit.key = id_mix(id_mix(id_mix(0, key_pair(habit.actor, habit.stack)), habit.wait_object),
			   key_pair(habit.state, habit.traits));
	uint64_t number = id_map_get_number(&index->habits.index, habit.key);
	if (number)
		return (uint32_t)number - 1;
	habit.thread = index->actors.items[habit.actor].thread;
	habit.shade = (uint8_t)shade_of(index->model, &habit);
	*KEYED_AT(&index->habits, habit.key) = habit;
	return (uint32_t)index->habits.count - 1;
}

static inline uint32_t traits_of(const struct interval *interval)
{
	return interval->switched * TRAIT_SWITCHED | interval->partial * TRAIT_PARTIAL |
	       interval->open * TRAIT_OPEN | interval->spans_loss * TRAIT_SPANS_LOSS |
	       interval->brief * TRAIT_BRIEF | interval->by_interrupt * TRAIT_BY_INTERRUPT |
	       interval->stack_inferred * TRAIT_STACK_INFERRED;
}

static __attribute__((noinline)) uint32_t find_habit(struct collector *collector,
						     const struct interval *interval)
{
	struct habit habit = { .state = interval->state };
	if (interval->selected)
		habit = (struct habit){ .actor = actor_of(collector, interval->actor),
					.stack = interval->stack,
					.wait_object = interval->wait_object,
					.state = interval->state,
					.traits = (uint8_t)traits_of(interval) };
	uint32_t place = add_habit(collector->index, habit);
	ARRAY_AT(&collector->latest, interval->actor)->by_state[interval->state] =
		(struct latest_habit){ place + 1, interval->stack, interval->wait_object,
				       traits_of(interval) };
	return place;
}

static inline struct piece piece_of(struct collector *collector, const struct interval *interval)
{
	const struct latest_habit *latest =
		&ARRAY_AT(&collector->latest, interval->actor)->by_state[interval->state];
	bool same = latest->number && latest->stack == interval->stack &&
		    latest->wait_object == interval->wait_object &&
		    latest->traits == traits_of(interval);
	return (struct piece){ interval->start, interval->end,
			       LIKELY(same) ? latest->number - 1 : find_habit(collector, interval),
			       interval->state == STATE_BLOCKED ? interval->waker : interval->cpu };
}

// Of the threads outside the selection, only the time that they keep a CPU busy is wanted.
static inline bool is_wanted(const struct pass *pass, const struct interval *interval)
{
	return interval->selected ||
	       (interval->state == STATE_RUNNING &&
		!thread_is_idle(&pass->model->threads.items[interval->thread]));
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	struct collector *collector = CONTAINER_OF(observer, struct collector, observer);
	struct slice *slice = collector->slice;
	if (!is_wanted(observer->pass, interval))
		return;
	if (LIKELY(interval->since > slice->start && !interval->partial))
		must(ARRAY_PUSH(&slice->inside, piece_of(collector, interval)));
	else if (!collector->replays)
		must(ARRAY_PUSH(&slice->crossing, piece_of(collector, interval)));
}

static void take_event(struct observer *observer, const struct event *event, uint32_t pass_actor)
{
	struct collector *collector = CONTAINER_OF(observer, struct collector, observer);
	struct time_index *index = collector->index;
	if (!observer->pass->actors.items[pass_actor].selected)
		return;
	uint32_t actor = actor_of(collector, pass_actor);
	if (event->kind == EVENT_SAMPLE) {
		must(ARRAY_PUSH(&index->samples,
				(struct indexed_sample){ event->time, actor, event->sample.stack,
							 event->sample.weight, event->cpu }));
		return;
	}
	const struct io_request *io = event->io;
	index->longest_request_ns = MAX(index->longest_request_ns, event->time - io->start_time);
	must(ARRAY_PUSH(&index->requests,
			(struct indexed_request){ event->time, io->start_time, io->transferred,
						  actor, io->device, io->status, io->operation,
						  io->flags }));
}

static void collector_observe(struct collector *collector, struct pass *pass)
{
	collector->observer = (struct observer){
		.sees_all = true,
		.interval_ended = take_interval,
		.kinds = collector->replays ? 0 : EVENT_BIT(EVENT_SAMPLE) | EVENT_BIT(EVENT_IO_END),
		.event = take_event,
	};
	pass_add(pass, &collector->observer);
}

struct time_index *time_index_create(const struct model *model,
				     const struct time_index_options *options)
{
	struct time_index *index = calloc(1, sizeof(*index));
	if (!index)
		exit_out_of_memory();
	index->model = model;
	index->options = *options;
	index->pass = pass_over(model, options->selection);
	index->collector.index = index;
	collector_observe(&index->collector, &index->pass);
	int64_t start = options->selection->since;
	must(ARRAY_PUSH(&index->actors, (struct actor){ 0 }));
	must(ARRAY_PUSH(&index->slices, (struct slice){ start, start }));
	return index;
}

void time_index_destroy(struct time_index *index)
{
	if (!index)
		return;
	ARRAY_FOREACH(&index->slices, slice)
		slice_deinit(slice);
	pass_deinit(&index->pass);
	id_map_deinit(&index->actor_numbers);
	keyed_deinit(&index->habits);
	summer_destroy(index->summer);
	free(index->collector.latest.items);
	free(index->actors.items);
	free(index->slices.items);
	free(index->samples.items);
	free(index->requests.items);
	free(index);
}

static bool is_full(const struct time_index *index, const struct slice *slice)
{
	const struct capture_info *info = &index->model->info;
	size_t wanted = MAX(MAX(SLICE_PIECES, slice->crossing.count * PIECES_PER_CROSSING),
			    index->options.expected_events / USUAL_SLICE_COUNT);
	int64_t longest_ns = MAX(SLICE_NS, (info->end_time - info->start_time) / USUAL_SLICE_COUNT);
	return slice->end > slice->start && (slice->inside.count >= MIN(wanted, SLICE_MAX_PIECES) ||
					     slice->end - slice->start >= longest_ns);
}

// A replay cannot tell which of the events at a slice's very end came before the cut.
static void remove_touching(struct slice *slice, piece_list *into)
{
	size_t count = slice->inside.count;
	while (count && slice->inside.items[count - 1].end >= slice->end)
		count--;
	for (size_t i = count; into && i < slice->inside.count; i++)
		must(ARRAY_PUSH(into, slice->inside.items[i]));
	slice->inside.count = count;
}

static void begin_slice(struct time_index *index)
{
	struct slice *slice = last_slice(index);
	remove_touching(slice, &slice->crossing);
	slice->inside_count = slice->inside.count;
	slice_sum(index, slice);
	struct slice next = { slice->end, slice->end,
			      .inside = TAKE(slice->inside, (piece_list){ 0 }) };
	next.inside.count = 0;
	must(ARRAY_PUSH(&index->slices, next));
}

void time_index_feed(struct time_index *index, const struct event_batch *batch)
{
	struct slice *slice = index->collector.slice = last_slice(index);
	pass_feed(&index->pass, batch);
	slice->end = MAX(slice->end, batch->time);
	slice->inside_count = slice->inside.count;
	if (is_full(index, slice))
		begin_slice(index);
}

#define REMOVE_FIRST(array, number)                                        \
	do {                                                               \
		size_t number_ = (number);                                 \
		(array)->count -= number_;                                 \
		if (number_)                                               \
			memmove((array)->items, (array)->items + number_,  \
				(array)->count * sizeof(*(array)->items)); \
	} while (0)

void time_index_forget(struct time_index *index, int64_t time)
{
	size_t count = 0;
	for (; count + 1 < index->slices.count && index->slices.items[count].start < time;
	     count++) {
		index->cached_pieces -= index->slices.items[count].inside.capacity;
		slice_deinit(&index->slices.items[count]);
	}
	REMOVE_FIRST(&index->slices, count);
	REMOVE_FIRST(&index->samples, COUNT_BEFORE(&index->samples, time_index_start(index)));
	REMOVE_FIRST(&index->requests, COUNT_BEFORE(&index->requests, time_index_start(index)));
}

int64_t time_index_start(const struct time_index *index)
{
	return index->slices.items[0].start;
}

int64_t time_index_end(const struct time_index *index)
{
	return last_slice(index)->end;
}

size_t time_index_slice_at(const struct time_index *index, int64_t time)
{
	return MAX(COUNT_BEFORE(&index->slices, time), 1) - 1;
}

size_t time_index_piece_count(const struct time_index *index, const struct index_query *query)
{
	size_t count = 0;
	for (size_t place = time_index_slice_at(index, query->since);
	     place < index->slices.count && index->slices.items[place].start <= query->until;
	     place++)
		count += index->slices.items[place].inside_count;
	return count;
}

static void make_room(struct time_index *index, size_t pieces)
{
	while (index->cached_pieces && index->cached_pieces + pieces > CACHED_PIECES) {
		struct slice *oldest = NULL;
		for (struct slice *slice = index->slices.items; slice < last_slice(index); slice++)
			if (slice->inside.capacity &&
			    (!oldest || slice->last_used < oldest->last_used))
				oldest = slice;
		if (!oldest)
			return;
		index->cached_pieces -= oldest->inside.capacity;
		free(TAKE(oldest->inside, (piece_list){ 0 }).items);
	}
}

static int recall_pieces(struct time_index *index, struct slice *slice, struct error *err)
{
	slice->last_used = ++index->uses;
	if (slice == last_slice(index) || slice->inside.capacity || !slice->inside_count)
		return 0;
	size_t room = slice->inside_count + slice->crossing.count;
	make_room(index, room);
	slice->inside = (piece_list){ malloc(room * sizeof(struct piece)), 0, room };
	if (!slice->inside.items)
		exit_out_of_memory();

	struct collector collector = { .index = index, .slice = slice, .replays = true };
	AUTO(pass_deinit) struct pass pass = pass_over(index->model, index->options.selection);
	collector_observe(&collector, &pass);
	int result =
		index->options.replay(index->options.context, slice->start, slice->end, &pass, err);
	free(collector.latest.items);
	remove_touching(slice, NULL);
	if (result < 0)
		free(TAKE(slice->inside, (piece_list){ 0 }).items);
	index->cached_pieces += slice->inside.capacity;
	return result;
}

static void visit_open_intervals(struct time_index *index, const struct index_query *query,
				 struct index_visitor *visitor)
{
	const struct pass *pass = &index->pass;
	ARRAY_FOREACH(&pass->present, thread) {
		struct interval interval = pass->current.items[*thread];
		if (interval.state == STATE_ABSENT || interval.start > query->until ||
		    !is_wanted(pass, &interval))
			continue;
		interval.end = time_index_end(index);
		interval.open = true;
		interval.brief = false;
		interval.spans_loss = interval.since < pass->lost_until;
		struct piece piece = piece_of(&index->collector, &interval);
		visitor->take_pieces(visitor, &piece, 1);
	}
}

int time_index_visit(struct time_index *index, const struct index_query *query,
		     struct index_visitor *visitor, struct error *err)
{
	for (struct slice *slice = &index->slices.items[time_index_slice_at(index, query->since)];
	     slice <= last_slice(index); slice++) {
		visitor->take_pieces(visitor, slice->crossing.items, slice->crossing.count);
		if (slice->start >= query->until || slice->end <= query->since ||
		    (slice < last_slice(index) && visitor->take_sums(visitor, slice)))
			continue;
		int result = recall_pieces(index, slice, err);
		if (result < 0)
			return result;
		visitor->take_pieces(visitor, slice->inside.items, slice->inside.count);
	}
	visit_open_intervals(index, query, visitor);
	return 0;
}

#include "client/analysis/parallelism.h"

#include "base/clock.h"

#define MAX_SLICES_PER_COLUMN 50
#define SHORTEST_SLICE_NS (2 * NS_PER_MS)
#define SERIAL_PERCENT 75 // A wake-up makes two threads ready for a moment.
#define SLICES_BRIDGED 3
#define MINOR_PERCENT 2 // of the range

struct time_slice {
	int64_t running_ns, serial_ns, blocked_ns;
	struct vote actor, wait_object;
};

struct thread_readiness {
	uint32_t actor;
	bool running, ready;
};

static size_t slice_at(const struct parallelism *parallelism, int64_t time)
{
	int64_t offset = MAX(time - parallelism->observer.pass->selection->since, 0);
	return MIN((size_t)(offset / parallelism->slice_ns), parallelism->slices.count - 1);
}

static int64_t slice_start(const struct parallelism *parallelism, size_t index)
{
	const struct selection *selection = parallelism->observer.pass->selection;
	return MIN(selection->since + (int64_t)index * parallelism->slice_ns, selection->until);
}

// While nothing is ready, everything hangs on the wait that ends first.
static inline void count_in_slice(struct parallelism *parallelism, int64_t time,
				  const struct interval *wait)
{
	struct time_slice *slice = parallelism->slice;
	int64_t length = time - TAKE(parallelism->counted_until, time);
	slice->running_ns += parallelism->running * length;
	if (parallelism->ready > 1)
		return;
	slice->serial_ns += length;
	parallelism->serial_ns += length;
	vote_cast(&slice->actor, parallelism->ready ? parallelism->ready_actors : wait->actor,
		  length);
	if (parallelism->ready)
		return;
	slice->blocked_ns += length;
	vote_cast(&slice->wait_object, wait->wait_object, length);
}

static void count_across_slices(struct parallelism *parallelism, int64_t time,
				const struct interval *wait)
{
	time = MIN(time, parallelism->observer.pass->selection->until);
	while (parallelism->counted_until < time) {
		size_t index = slice_at(parallelism, parallelism->counted_until);
		parallelism->slice = &parallelism->slices.items[index];
		parallelism->slice_end = slice_start(parallelism, index + 1);
		count_in_slice(parallelism, MIN(time, parallelism->slice_end), wait);
	}
}

static inline void count_until(struct parallelism *parallelism, int64_t time,
			       const struct interval *wait)
{
	if (time <= parallelism->counted_until)
		return;
	if (LIKELY(time <= parallelism->slice_end))
		count_in_slice(parallelism, time, wait);
	else
		count_across_slices(parallelism, time, wait);
}

static void end_wait(struct observer *observer, const struct interval *wait)
{
	struct parallelism *parallelism = CONTAINER_OF(observer, struct parallelism, observer);
	count_until(parallelism, wait->end, wait->open ? &parallelism->last_wait : wait);
}

static void begin_interval(struct observer *observer, const struct interval *interval)
{
	struct parallelism *parallelism = CONTAINER_OF(observer, struct parallelism, observer);
	count_until(parallelism, interval->start, &parallelism->last_wait);
	struct thread_readiness *before = ARRAY_AT(&parallelism->threads, interval->thread);
	struct thread_readiness now = { .running = interval->state == STATE_RUNNING };
	now.ready = now.running || state_is_runnable(interval->state);
	now.actor = now.ready ? interval->actor : 0;
	parallelism->running += now.running - before->running;
	parallelism->ready += now.ready - before->ready;
	parallelism->ready_actors ^= now.actor ^ before->actor;
	*before = now;
	if (interval->state == STATE_BLOCKED)
		parallelism->last_wait = *interval;
	else if (interval->thread == parallelism->last_wait.thread)
		parallelism->last_wait.actor = 0;
}

static void take_sample(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct parallelism *parallelism = CONTAINER_OF(observer, struct parallelism, observer);
	parallelism->slices.items[slice_at(parallelism, event->time)].running_ns +=
		event->sample.weight * observer->pass->model->info.interval_ns;
}

void parallelism_observe(struct parallelism *parallelism, struct pass *pass)
{
	int64_t per_column = pass_duration(pass) / CHART_COLUMNS / SHORTEST_SLICE_NS;
	int64_t count = CHART_COLUMNS * CLAMP(per_column, 1, MAX_SLICES_PER_COLUMN);
	ARRAY_AT(&parallelism->slices, (size_t)count - 1);
	parallelism->slice_ns = pass_duration(pass) / count + 1;
	parallelism->counted_until = parallelism->slice_end = pass->selection->since;
	if (model_has(pass->model, HAS_SCHEDULING))
		parallelism->observer = (struct observer){ .states = STATE_BIT(STATE_BLOCKED),
							   .interval_ended = end_wait,
							   .interval_began = begin_interval };
	else
		parallelism->observer =
			(struct observer){ .kinds = EVENT_BIT(EVENT_SAMPLE), .event = take_sample };
	pass_add(pass, &parallelism->observer);
}

void parallelism_deinit(struct parallelism *parallelism)
{
	free(parallelism->slices.items);
	free(parallelism->threads.items);
}

void parallelism_chart(const struct parallelism *parallelism, double cpus[CHART_COLUMNS])
{
	size_t per_column = parallelism->slices.count / CHART_COLUMNS;
	for (size_t column = 0; column < CHART_COLUMNS; column++) {
		int64_t running_ns = 0;
		for (size_t i = 0; i < per_column; i++)
			running_ns += parallelism->slices.items[column * per_column + i].running_ns;
		cpus[column] =
			(double)running_ns / (double)per_column / (double)parallelism->slice_ns;
	}
}

// A parent has a lower id than its children.
static uint32_t shared_ancestor(const struct model *model, uint32_t left, uint32_t right)
{
	while (left != right) {
		uint32_t *later = left > right ? &left : &right;
		uint32_t parent = model->teams.items[*later].parent;
		*later = parent < *later ? parent : 0;
	}
	return left;
}

static bool adjoins(const struct parallelism *parallelism, const struct serial_stretch *first,
		    const struct serial_stretch *next)
{
	return next->start - first->start - first->length_ns <=
	       SLICES_BRIDGED * parallelism->slice_ns;
}

static void extend(const struct model *model, struct serial_stretch *first,
		   const struct serial_stretch *next)
{
	vote_cast(&first->wait_object, next->wait_object.leader, next->wait_object.lead);
	first->blocked_ns += next->blocked_ns;
	first->length_ns = next->start + next->length_ns - first->start;
	first->running_ns += next->running_ns;
	first->actor = first->actor == next->actor ? first->actor : 0;
	first->team = shared_ancestor(model, first->team, next->team);
}

// Adds a slice to the stretch of its actor, if that has only just been interrupted.
static void add_slice(const struct parallelism *parallelism, stretch_table *stretches, size_t index)
{
	const struct pass *pass = parallelism->observer.pass;
	const struct time_slice *slice = &parallelism->slices.items[index];
	struct serial_stretch next = {
		.key = index,
		.start = slice_start(parallelism, index),
		.length_ns = slice_start(parallelism, index + 1) - slice_start(parallelism, index),
		.running_ns = slice->running_ns,
		.actor = (uint32_t)slice->actor.leader,
		.team = pass->actors.items[slice->actor.leader].team,
		.blocked_ns = slice->blocked_ns,
		.wait_object = slice->wait_object,
	};
	if (!next.actor || slice->serial_ns < next.length_ns / 100 * SERIAL_PERCENT)
		return;
	for (size_t i = stretches->count;
	     i && adjoins(parallelism, &stretches->items[i - 1], &next); i--) {
		if (stretches->items[i - 1].actor == next.actor) {
			extend(pass->model, &stretches->items[i - 1], &next);
			stretches->count = i;
			return;
		}
	}
	must(ARRAY_PUSH(stretches, next));
}

stretch_table parallelism_stretches(const struct parallelism *parallelism)
{
	const struct pass *pass = parallelism->observer.pass;
	AUTO(keyed_deinit) stretch_table by_actor = { 0 };
	for (size_t i = 0; i < parallelism->slices.count; i++)
		add_slice(parallelism, &by_actor, i);

	stretch_table stretches = { 0 };
	bool follows_minor = false;
	ARRAY_FOREACH(&by_actor, next) {
		bool minor = next->length_ns < pass_duration(pass) / 100 * MINOR_PERCENT;
		if (minor && follows_minor &&
		    adjoins(parallelism, &stretches.items[stretches.count - 1], next))
			extend(pass->model, &stretches.items[stretches.count - 1], next);
		else
			must(ARRAY_PUSH(&stretches, *next));
		follows_minor = minor;
	}
	KEYED_SORT(&stretches, length_ns);
	return stretches;
}

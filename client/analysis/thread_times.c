#include "client/analysis/thread_times.h"

static inline struct time_figures *figures_of(struct observer *observer, uint32_t actor)
{
	struct thread_times *times = CONTAINER_OF(observer, struct thread_times, observer);
	struct time_figures *figures = ARRAY_AT(&times->actors, actor);
	if (UNLIKELY(!figures->key)) {
		figures->key = 1;
		must(ARRAY_PUSH(&times->active, actor));
	}
	return figures;
}

static inline void add_interval(struct time_figures *figures, const struct interval *interval)
{
	figures->state_ns[interval->state] += interval->end - interval->start;
	figures->blocks += interval->switched & (interval->state == STATE_BLOCKED);
	figures->preemptions += interval->switched & (interval->state == STATE_PREEMPTED);
}

static __attribute__((noinline)) void take_unusual_interval(struct observer *observer,
							    const struct interval *interval)
{
	int64_t length = interval->end - interval->start;
	if (!interval->selected) {
		if (interval->state == STATE_RUNNING &&
		    thread_is_idle(pass_actor_thread(observer->pass, interval->actor)))
			CONTAINER_OF(observer, struct thread_times, observer)->idle_ns += length;
		return;
	}
	struct time_figures *figures = figures_of(observer, interval->actor);
	add_interval(figures, interval);
	if (interval_is_measured(interval))
		must(histogram_add(&figures->lengths[interval->state],
				   interval->end - interval->since, interval->since));
	if (interval->spans_loss)
		figures->uncertain_ns += length;
	else if (state_is_runnable(interval->state))
		figures->longest_delay_ns =
			MAX(figures->longest_delay_ns, interval->end - interval->since);
}

// It runs three times for each switch. The usual case makes no call, and sets no record.
static void take_interval(struct observer *observer, const struct interval *interval)
{
	struct thread_times *times = CONTAINER_OF(observer, struct thread_times, observer);
	if (LIKELY(interval->selected && interval->actor < times->actors.count &&
		   interval_is_measured(interval))) {
		struct time_figures *figures = &times->actors.items[interval->actor];
		if (LIKELY(histogram_add_ordinary(&figures->lengths[interval->state],
						  interval->end - interval->since))) {
			add_interval(figures, interval);
			return;
		}
	}
	take_unusual_interval(observer, interval);
}

static void take_sum(struct observer *observer, const struct interval *like,
		     const struct packed_histogram *lengths)
{
	struct time_figures *figures = figures_of(observer, like->actor);
	figures->state_ns[like->state] += lengths->total;
	figures->blocks += like->switched && like->state == STATE_BLOCKED ? lengths->count : 0;
	figures->preemptions +=
		like->switched && like->state == STATE_PREEMPTED ? lengths->count : 0;
	if (interval_is_measured(like))
		must(histogram_merge_packed(&figures->lengths[like->state], lengths));
	if (like->spans_loss)
		figures->uncertain_ns += lengths->total;
	else if (state_is_runnable(like->state))
		figures->longest_delay_ns = MAX(figures->longest_delay_ns, lengths->max);
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	if (!observer->pass->actors.items[actor].selected)
		return;
	struct time_figures *figures = figures_of(observer, actor);
	if (event->kind == EVENT_SAMPLE) {
		figures->state_ns[STATE_RUNNING] +=
			event->sample.weight * observer->pass->model->info.interval_ns;
		return;
	}
	figures->io_requests++;
	figures->io_bytes += event->io->transferred;
	figures->io_ns +=
		event->time - MAX(event->io->start_time, observer->pass->selection->since);
}

void thread_times_observe(struct thread_times *times, struct pass *pass)
{
	bool by_samples = !model_has(pass->model, HAS_SCHEDULING);
	times->observer = (struct observer){
		.sees_all = true,
		.interval_ended = take_interval,
		.intervals_summed = take_sum,
		.kinds = EVENT_BIT(EVENT_IO_END) | (by_samples ? EVENT_BIT(EVENT_SAMPLE) : 0),
		.event = take_event,
	};
	pass_add(pass, &times->observer);
}

void time_figures_deinit(struct time_figures *figures)
{
	for (int state = 0; state < STATE_COUNT; state++)
		histogram_deinit(&figures->lengths[state]);
}

void thread_times_clear(struct thread_times *times)
{
	ARRAY_FOREACH(&times->active, actor) {
		time_figures_deinit(&times->actors.items[*actor]);
		times->actors.items[*actor] = (struct time_figures){ 0 };
	}
	times->active.count = 0;
	times->idle_ns = 0;
}

void thread_times_deinit(struct thread_times *times)
{
	thread_times_clear(times);
	free(times->actors.items);
	free(times->active.items);
}

void time_table_deinit(time_table *table)
{
	ARRAY_FOREACH(table, figures)
		time_figures_deinit(figures);
	keyed_deinit(table);
}

void time_figures_add(struct time_figures *sum, const struct time_figures *part)
{
	for (int state = 0; state < STATE_COUNT; state++)
		sum->state_ns[state] += part->state_ns[state];
	sum->blocks += part->blocks;
	sum->preemptions += part->preemptions;
	sum->uncertain_ns += part->uncertain_ns;
	sum->longest_delay_ns = MAX(sum->longest_delay_ns, part->longest_delay_ns);
	sum->io_requests += part->io_requests;
	sum->io_bytes += part->io_bytes;
	sum->io_ns += part->io_ns;
}

time_table thread_times_by(const struct thread_times *times, enum group_by by)
{
	AUTO(grouping_deinit) struct grouping grouping = { times->observer.pass, by };
	time_table table = { 0 };
	ARRAY_FOREACH(&times->active, actor) {
		const struct time_figures *part = &times->actors.items[*actor];
		if (!time_figures_wall(part))
			continue;
		struct time_figures *sum = KEYED_AT(&table, grouping_of_actor(&grouping, *actor));
		time_figures_add(sum, part);
		for (int state = 0; state < STATE_COUNT; state++)
			must(histogram_merge(&sum->lengths[state], &part->lengths[state]));
		sum->rank = sum->state_ns[STATE_RUNNING] + time_figures_runnable(sum);
	}
	KEYED_SORT(&table, rank);
	return table;
}

struct time_figures thread_times_total(const struct thread_times *times)
{
	AUTO(keyed_deinit) time_table table = thread_times_by(times, BY_STACK);
	return table.count ? table.items[0] : (struct time_figures){ 0 };
}

struct histogram time_figures_delays(const struct time_figures *figures)
{
	struct histogram delays = { 0 };
	must(histogram_merge(&delays, &figures->lengths[STATE_WOKEN]));
	must(histogram_merge(&delays, &figures->lengths[STATE_PREEMPTED]));
	return delays;
}

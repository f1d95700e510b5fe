#include "client/analysis/thread_times.h"

static struct time_figures *figures_of(struct observer *observer, uint32_t actor)
{
	return ARRAY_AT(&CONTAINER_OF(observer, struct thread_times, observer)->actors, actor);
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	struct time_figures *figures = figures_of(observer, interval->actor);
	figures->state_ns[interval->state] += interval->end - interval->start;
	figures->blocks += interval->switched & (interval->state == STATE_BLOCKED);
	figures->preemptions += interval->switched & (interval->state == STATE_PREEMPTED);
	if (LIKELY(interval_is_measured(interval)))
		must(histogram_add(&figures->lengths[interval->state],
				   interval->end - interval->since, interval->since));
	else if (interval->spans_loss)
		figures->uncertain_ns += interval->end - interval->start;
}

static void take_io(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct time_figures *figures = figures_of(observer, actor);
	figures->io_requests++;
	figures->io_bytes += event->io->transferred;
	figures->io_ns +=
		event->time - MAX(event->io->start_time, observer->pass->selection->since);
}

void thread_times_observe(struct thread_times *times, struct pass *pass)
{
	times->observer = (struct observer){ .interval_ended = take_interval,
					     .kinds = EVENT_BIT(EVENT_IO_END),
					     .event = take_io };
	pass_add(pass, &times->observer);
}

static void time_figures_deinit(struct time_figures *figures)
{
	for (int state = 0; state < STATE_COUNT; state++)
		histogram_deinit(&figures->lengths[state]);
}

void thread_times_deinit(struct thread_times *times)
{
	ARRAY_FOREACH(&times->actors, figures)
		time_figures_deinit(figures);
	free(times->actors.items);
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
	sum->uncertain_ns += part->uncertain_ns;
	sum->blocks += part->blocks;
	sum->preemptions += part->preemptions;
	sum->io_requests += part->io_requests;
	sum->io_bytes += part->io_bytes;
	sum->io_ns += part->io_ns;
}

time_table thread_times_by(const struct thread_times *times, enum group_by by)
{
	AUTO(grouping_deinit) struct grouping grouping = { times->observer.pass, by };
	time_table table = { 0 };
	for (uint32_t actor = 0; actor < times->actors.count; actor++) {
		const struct time_figures *part = &times->actors.items[actor];
		if (!time_figures_wall(part))
			continue;
		struct time_figures *sum = KEYED_AT(&table, grouping_of_actor(&grouping, actor));
		time_figures_add(sum, part);
		for (int state = 0; state < STATE_COUNT; state++)
			must(histogram_merge(&sum->lengths[state], &part->lengths[state]));
		sum->rank = sum->state_ns[STATE_RUNNING] + time_figures_runnable(sum);
	}
	KEYED_SORT(&table, rank);
	return table;
}

bool time_figures_idle(const struct time_figures *figures)
{
	int64_t wall_ns = time_figures_wall(figures);
	return wall_ns - figures->state_ns[STATE_BLOCKED] + figures->io_ns < wall_ns / 2000;
}

struct histogram time_figures_delays(const struct time_figures *figures)
{
	struct histogram delays = { 0 };
	must(histogram_merge(&delays, &figures->lengths[STATE_WOKEN]));
	must(histogram_merge(&delays, &figures->lengths[STATE_PREEMPTED]));
	return delays;
}

#include "client/analysis/periods.h"

#include <string.h>

static void count_losses(struct periods *periods, int64_t until)
{
	const struct pass *pass = periods->observer.pass;
	for (; periods->losses_counted < pass->model->losses.count; periods->losses_counted++) {
		const struct loss *loss = &pass->model->losses.items[periods->losses_counted];
		if (loss->time > until)
			break;
		periods->period.lost += loss->time >= pass->selection->since ? loss->count : 0;
	}
}

static void save_times(struct periods *periods)
{
	const struct pass *pass = periods->observer.pass;
	// In a live stream, a process may have a new name.
	if (periods->by == BY_COMMAND && pass->selection->until == TIME_NEVER)
		periods->grouping.groups.count = 0;
	ARRAY_FOREACH(&periods->times.active, actor) {
		const struct time_figures *part = &periods->times.actors.items[*actor];
		if (!time_figures_wall(part) && !part->io_requests)
			continue;
		struct group_identity who = group_identify(
			pass->model, periods->by, grouping_of_actor(&periods->grouping, *actor));
		uint64_t key =
			id_mix_text(key_pair((uint32_t)who.pid, (uint32_t)who.tid), who.name);
		struct period_row *row = KEYED_AT(&periods->period.rows, key);
		if (!row->name && !(row->name = strdup(who.name)))
			exit_out_of_memory();
		row->pid = who.pid;
		row->tid = who.tid;
		time_figures_add(&row->times, part);
		row->times.rank =
			row->times.state_ns[STATE_RUNNING] + time_figures_runnable(&row->times);
	}
	thread_times_clear(&periods->times);
}

void periods_save(struct periods *periods)
{
	save_times(periods);
	count_losses(periods, TIME_NEVER);
}

void periods_restart(struct periods *periods)
{
	periods->grouping.groups.count = 0;
	periods->losses_counted = periods->observer.pass->model->losses.count;
}

static void period_deinit(struct period *period)
{
	ARRAY_FOREACH(&period->rows, row)
		free(row->name);
	keyed_deinit(&period->rows);
	period->lost = 0;
}

static void end_period(struct observer *observer, int64_t start, int64_t end)
{
	struct periods *periods = CONTAINER_OF(observer, struct periods, observer);
	save_times(periods);
	count_losses(periods, end);
	periods->period.start = start;
	periods->period.end = end;
	KEYED_SORT(&periods->period.rows, times.rank);
	periods->report(periods, &periods->period);
	period_deinit(&periods->period);
}

void periods_observe(struct periods *periods, struct pass *pass, int64_t period_ns)
{
	pass->period_ns = period_ns;
	thread_times_observe(&periods->times, pass);
	periods->grouping = (struct grouping){ pass, periods->by };
	periods->observer = (struct observer){ .period_ended = end_period };
	pass_add(pass, &periods->observer);
}

void periods_deinit(struct periods *periods)
{
	period_deinit(&periods->period);
	grouping_deinit(&periods->grouping);
	thread_times_deinit(&periods->times);
}

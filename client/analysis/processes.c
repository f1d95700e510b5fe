#include "client/analysis/processes.h"

static void take_snapshot(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct id_map *peaks =
		&CONTAINER_OF(observer, struct processes, observer)->peak_resident_bytes;
	if (event->task.snapshot->resident_bytes > id_map_get_number(peaks, event->task.team))
		must(id_map_set_number(peaks, event->task.team,
				       event->task.snapshot->resident_bytes));
}

void processes_observe(struct processes *processes, struct pass *pass)
{
	thread_times_observe(&processes->times, pass);
	processes->observer = (struct observer){ .sees_all = true,
						 .kinds = EVENT_BIT(EVENT_TASK_SNAPSHOT),
						 .event = take_snapshot };
	pass_add(pass, &processes->observer);
}

void processes_deinit(struct processes *processes)
{
	thread_times_deinit(&processes->times);
	id_map_deinit(&processes->peak_resident_bytes);
}

static bool is_counted(const struct pass *pass, uint32_t actor)
{
	return actor && pass->actors.items[actor].selected &&
	       !thread_is_stand_in(pass_actor_thread(pass, actor));
}

static void count_run(struct process_figures *row, const struct pass *pass, uint32_t actor,
		      enum group_by by)
{
	const struct thread *thread = pass_actor_thread(pass, actor);
	uint32_t team_id = pass->actors.items[actor].team;
	const struct team *team = &pass->model->teams.items[team_id];
	int64_t start = MAX(by == BY_THREAD ? thread->start_time : team->start_time,
			    pass->selection->since);
	int64_t end =
		MIN(by == BY_THREAD ? thread->end_time : team->end_time, pass->selection->until);
	row->start = row->longest_team ? MIN(row->start, start) : start;
	row->end = MAX(row->end, end);
	if (end - start >= row->longest_ns || !row->longest_team) {
		row->longest_ns = end - start;
		row->longest_team = team_id;
	}
	bool only_forked = thread->team != team_id && !team->previous && team->parent;
	row->runs += by == BY_THREAD || !only_forked;
	row->failures += team->exit_code > 0 || team->signal;
}

process_table processes_by(const struct processes *processes, enum group_by by)
{
	const struct pass *pass = processes->observer.pass;
	AUTO(grouping_deinit) struct grouping grouping = { pass, by };
	AUTO(keyed_deinit) tally seen = { 0 };
	process_table table = { 0 };
	for (uint32_t actor = 0; actor < pass->actors.count; actor++) {
		if (!is_counted(pass, actor))
			continue;
		const struct actor *ids = &pass->actors.items[actor];
		struct process_figures *row = KEYED_AT(&table, grouping_of_actor(&grouping, actor));
		if (actor < processes->times.actors.count)
			time_figures_add(&row->times, &processes->times.actors.items[actor]);
		uint64_t peak = id_map_get_number(&processes->peak_resident_bytes, ids->team);
		row->peak_resident_bytes = MAX(row->peak_resident_bytes, peak);
		if (!KEYED_AT(&seen, by == BY_THREAD ? ids->thread : ids->team)->count++)
			count_run(row, pass, actor, by);
	}
	KEYED_SORT(&table, times.state_ns[STATE_RUNNING]);
	return table;
}

struct head_count head_count_of(const struct pass *pass)
{
	AUTO(grouping_deinit) struct grouping grouping = { pass, BY_PROCESS };
	AUTO(keyed_deinit) tally processes = { 0 };
	AUTO(keyed_deinit) tally threads = { 0 };
	for (uint32_t actor = 0; actor < pass->actors.count; actor++) {
		if (is_counted(pass, actor)) {
			tally_add(&processes, grouping_of_actor(&grouping, actor), 1);
			tally_add(&threads, pass->actors.items[actor].thread, 1);
		}
	}
	return (struct head_count){ processes.count, threads.count };
}

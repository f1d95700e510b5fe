// The procs view: the programs that ran.
#include "client/analysis/processes.h"
#include "client/report/view.h"

#define USUAL_ROWS 17

static void cell_costs(struct view *view, const struct process_figures *row)
{
	struct page *page = view->page;
	if (model_has(view->model, HAS_SCHEDULING | HAS_SAMPLES))
		page_duration(page, "CPU", "run_ns", row->times.state_ns[STATE_RUNNING]);
	if (model_has(view->model, HAS_SCHEDULING)) {
		page_duration(page, "RUNNABLE", "runnable_ns", time_figures_runnable(&row->times));
		page_duration(page, NULL, "blocked_ns", row->times.state_ns[STATE_BLOCKED]);
	}
	if (model_has(view->model, HAS_IO))
		page_bytes(page, "IO", "io_bytes", row->times.io_bytes);
	if (row->peak_resident_bytes)
		page_bytes(page, "RESIDENT", "peak_resident_bytes", row->peak_resident_bytes);
	else if (model_has(view->model, PROFILERD_SNAPSHOT_EVENTS))
		page_unknown(page, "RESIDENT", "peak_resident_bytes");
}

static void write_process(struct view *view, const struct process_figures *row)
{
	struct page *page = view->page;
	const struct team *team = &view->model->teams.items[row->key];
	page_id(page, "PID", "pid", team->pid);
	page_id(page, NULL, "parent_pid", team->parent_pid);
	page_text(page, NULL, "name", team->name);
	cell_time(view, "START", "start_time", row->start);
	page_duration(page, "WALL", "wall_ns", row->end - row->start);
	cell_costs(view, row);
	int64_t status = team_exit_status(team);
	if (status >= 0 && team->end_time <= view->selection->until)
		page_count(page, "EXIT", "exit_status", (uint64_t)status);
	else
		page_unknown(page, "EXIT", "exit_status");
	page_text(page, "COMMAND", NULL, phrase_command(team, 46).text);
	page_text(page, NULL, "args", team->args);
}

static void write_group(struct view *view, const struct process_figures *row, enum group_by by)
{
	struct page *page = view->page;
	cell_group(view, group_heading(by), by, (uint32_t)row->key);
	if (by == BY_THREAD) {
		page_id(page, "PID", NULL, view->model->threads.items[row->key].pid);
		cell_time(view, "START", "start_time", row->start);
		page_duration(page, "WALL", "wall_ns", row->end - row->start);
		cell_costs(view, row);
		return;
	}
	page_count(page, "RUNS", "runs", row->runs);
	page_count(page, "FAILED", "failures", row->failures);
	cell_costs(view, row);
	page_duration(page, "LONGEST RUN", "longest_ns", row->longest_ns);
	page_id(page, "ITS PID", "longest_pid", view->model->teams.items[row->longest_team].pid);
}

int procs_view_write(struct view *view, struct error *err)
{
	enum group_by by = view_by(view, BY_PROCESS);
	if (by == BY_STACK)
		return profile_view_write(view, PROFILE_CPU, err);
	AUTO(processes_deinit) struct processes processes = { 0 };
	processes_observe(&processes, &view->pass);
	int result = view_scan(view, err);
	if (result < 0)
		return result;

	AUTO(keyed_deinit) process_table groups = processes_by(&processes, by);
	size_t shown = page_table(view->page, "groups", groups.count, view_limit(view, USUAL_ROWS));
	for (const struct process_figures *row = groups.items; shown--; row++) {
		page_row(view->page);
		if (by == BY_PROCESS)
			write_process(view, row);
		else
			write_group(view, row, by);
	}
	page_end(view->page);
	page_gap(view->page);
	if (groups.count && model_has(view->model, HAS_SCHEDULING)) {
		const struct team *team = &view->model->teams.items[groups.items[0].longest_team];
		int64_t until = MIN(team->end_time, view->selection->until);
		VIEW_NEXT(view, "why", PHRASE("%d", model_main_tid(view->model, team->pid, until)));
	}
	return 0;
}

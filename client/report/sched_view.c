// The sched view: runs, latencies, preemptions and waits, by group and by wait object.
#include "client/report/view.h"

#define USUAL_ROWS 5

static void write_totals(struct view *view, const struct thread_times *times,
			 const struct time_figures *total)
{
	struct page *page = view->page;
	page_line(page,
		  "Threads ran %s and waited %s for a CPU, with %s blocks and %s preemptions.",
		  DURATION(total->state_ns[STATE_RUNNING]), DURATION(time_figures_runnable(total)),
		  COUNT(total->blocks), COUNT(total->preemptions));
	page_duration(page, NULL, "run_ns", total->state_ns[STATE_RUNNING]);
	page_duration(page, NULL, "runnable_ns", time_figures_runnable(total));
	page_duration(page, NULL, "blocked_ns", total->state_ns[STATE_BLOCKED]);
	if (view_is_of_system(view)) {
		int64_t capacity_ns = pass_duration(&view->pass) * view->model->info.online_cpus;
		page_duration(page, NULL, "idle_ns", times->idle_ns);
		page_line(page, "CPUs were idle for %s (%s).", DURATION(times->idle_ns),
			  PERCENT(times->idle_ns, capacity_ns));
	} else {
		page_unknown(page, NULL, "idle_ns");
	}
	page_gap(page);
}

static void write_groups(struct view *view, const time_table *groups, enum group_by by)
{
	static const struct {
		enum thread_state state;
		const char *count_heading, *time_heading, *key;
	} columns[] = {
		{ STATE_RUNNING, "RUNS", "RUNNING", "runs" },
		{ STATE_WOKEN, "WAKES", "LATENCY", "latencies" },
		{ STATE_PREEMPTED, "PREEMPTED", "FOR", "preempted" },
		{ STATE_BLOCKED, "WAITS", "BLOCKED", "waits" },
	};
	struct page *page = view->page;
	size_t shown = page_table(page, "groups", groups->count, view_limit(view, USUAL_ROWS));
	for (const struct time_figures *row = groups->items; shown--; row++) {
		page_row(page);
		cell_group(view, group_heading(by), by, (uint32_t)row->key);
		page_duration(page, NULL, "wall_ns", time_figures_wall(row));
		cell_state_times(view, row);
		for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
			page_count(page, columns[i].count_heading, NULL,
				   row->lengths[columns[i].state].count);
			page_duration(page, columns[i].time_heading, NULL,
				      row->state_ns[columns[i].state]);
			cell_distribution(view, columns[i].key, &row->lengths[columns[i].state]);
		}
		AUTO(histogram_deinit) struct histogram delays = time_figures_delays(row);
		cell_distribution(view, "delays", &delays);
		page_count(page, NULL, "io_requests", row->io_requests);
		page_bytes(page, NULL, "io_bytes", row->io_bytes);
		page_duration(page, NULL, "io_ns", row->io_ns);
	}
	page_end(page);
	page_gap(page);
}

// JSON has these in the groups.
static void write_delays(struct view *view, time_table *groups, enum group_by by)
{
	struct page *page = view->page;
	KEYED_SORT(groups, longest_delay_ns);
	size_t shown = MIN(groups->count, view_limit(view, USUAL_ROWS) ?: SIZE_MAX);
	page_table(page, "delays", 0, 0);
	for (const struct time_figures *row = groups->items; shown-- && row->longest_delay_ns;
	     row++) {
		AUTO(histogram_deinit) struct histogram delays = time_figures_delays(row);
		page_row(page);
		cell_group(view, "LONGEST WAITS FOR A CPU", by, (uint32_t)row->key);
		page_duration(page, "TOTAL", NULL, time_figures_runnable(row));
		page_count(page, "COUNT", NULL, delays.count);
		cell_percentiles(view, &delays, true);
		cell_time(view, "MAX AT", NULL, delays.max_time);
	}
	page_end(page);
	page_gap(page);
}

static void write_objects(struct view *view, const struct waits *waits)
{
	struct page *page = view->page;
	AUTO(wait_table_deinit) wait_table objects = waits_by_object(waits);
	size_t shown =
		page_table(page, "wait_objects", objects.count, view_limit(view, USUAL_ROWS));
	for (const struct wait_figures *row = objects.items; shown--; row++) {
		page_row(page);
		cell_wait_object(view, "WAIT OBJECT", row->wait_object);
		page_duration(page, "TOTAL", "total_ns", row->total_ns);
		page_count(page, "COUNT", "count", row->lengths.count);
		cell_percentiles(view, &row->lengths, true);
		cell_time(view, "MAX AT", NULL, row->lengths.max_time);
		page_text(page, "BY", NULL,
			  phrase_group(view->model, BY_THREAD, row->longest_thread).text);
		page_id(page, NULL, "max_tid", view->model->threads.items[row->longest_thread].tid);
	}
	page_end(page);
	page_gap(page);
}

static void suggest_longest_delay(struct view *view, const struct thread_times *times)
{
	const struct histogram *longest = NULL;
	uint32_t thread = 0;
	ARRAY_FOREACH(&times->active, actor) {
		for (int state = STATE_WOKEN; state <= STATE_PREEMPTED; state++) {
			const struct histogram *lengths =
				&times->actors.items[*actor].lengths[state];
			if (lengths->max > (longest ? longest->max : 0)) {
				longest = lengths;
				thread = view->pass.actors.items[*actor].thread;
			}
		}
	}
	if (longest)
		view_next_why(view, thread, longest->max_time, longest->max_time + longest->max);
}

int sched_view_write(struct view *view, struct error *err)
{
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	AUTO(waits_deinit) struct waits waits = { 0 };
	thread_times_observe(&times, &view->pass);
	waits_observe(&waits, &view->pass);
	int result =
		view_require(view, HAS_SCHEDULING, "the sched view", err) ?: view_scan(view, err);
	if (result < 0)
		return result;

	enum group_by by = view_by(view, BY_THREAD);
	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&times);
	write_totals(view, &times, &total);
	if (by == BY_STACK) {
		AUTO(wait_table_deinit) wait_table sites = waits_by_site(&waits, by);
		part_wait_sites(view, &sites, view_limit(view, 3 * USUAL_ROWS));
		page_gap(view->page);
	} else {
		AUTO(time_table_deinit) time_table groups = thread_times_by(&times, by);
		write_groups(view, &groups, by);
		if (view->page->out)
			write_delays(view, &groups, by);
		write_objects(view, &waits);
	}
	part_uncertainty(view, &total);
	suggest_longest_delay(view, &times);
	return 0;
}

// The tables of threads, waits and IO.
#include "client/analysis/io_stats.h"
#include "client/web/api.h"

static void cell_who(struct view *view, enum group_by by, uint32_t group)
{
	cell_group(view, NULL, by, group);
	if (by == BY_THREAD)
		page_id(view->page, NULL, "id", (int64_t)view->model->threads.items[group].serial);
}

static void write_thread(struct view *view, const struct time_figures *row, enum group_by by)
{
	struct page *page = view->page;
	page_row(page);
	cell_who(view, by, (uint32_t)row->key);
	if (by == BY_THREAD) {
		const struct thread *thread = &view->model->threads.items[row->key];
		page_text(page, NULL, "process", view->model->teams.items[thread->team].name);
		page_duration(page, NULL, "start_time", thread->start_time);
		page_id(page, NULL, "end_time",
			thread->end_time == TIME_NEVER ? 0 : thread->end_time);
	}
	cell_state_times(view, row);
	page_bytes(page, NULL, "io_bytes", row->io_bytes);
	AUTO(histogram_deinit) struct histogram delays = time_figures_delays(row);
	cell_distribution(view, "delays", &delays);
}

int api_write_threads(struct view *view, const struct query *query, enum group_by by, int64_t limit,
		      struct error *err)
{
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, &view->pass);
	int result = query_scan(query, &view->pass, err);
	if (result < 0)
		return result;
	AUTO(time_table_deinit) time_table groups = thread_times_by(&times, by);
	size_t shown = api_begin_table(view, "groups", groups.count, limit);
	for (size_t i = 0; i < shown; i++)
		write_thread(view, &groups.items[i], by);
	page_end(view->page);
	return 0;
}

int api_threads(struct api_call *call, struct error *err)
{
	return api_write_threads(&call->view, &call->query, call->by, call->limit, err)
		       ?: api_print(call, NULL, NULL, err);
}

static void write_wait(struct view *view, const struct wait_figures *row, enum group_by by)
{
	static const char *const categories[] = { [WAIT_FOR_IO] = "io",
						  [WAIT_FOR_LOCK] = "lock",
						  [WAIT_FOR_OTHER] = "other",
						  [WAIT_IDLE] = "idle" };
	struct page *page = view->page;
	page_row(page);
	if (by != BY_STACK)
		cell_who(view, by, row->group);
	cell_wait_object(view, NULL, row->wait_object);
	page_text(page, NULL, "category", categories[row->category]);
	page_duration(page, NULL, "total_ns", row->total_ns);
	page_count(page, NULL, "count", row->lengths.count);
	cell_percentiles(view, &row->lengths, false);
	page_id(page, NULL, "max_id",
		(int64_t)view->model->threads.items[row->longest_thread].serial);
	cell_stack(view, row->stack);
}

int api_waits(struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	AUTO(waits_deinit) struct waits waits = { 0 };
	waits_observe(&waits, &view->pass);
	int result = query_scan(&call->query, &view->pass, err);
	if (result < 0)
		return result;
	AUTO(wait_table_deinit) wait_table sites = waits_by_site(&waits, call->by);
	size_t shown = api_begin_table(view, "waits", sites.count, call->limit);
	for (size_t i = 0; i < shown; i++)
		write_wait(view, &sites.items[i], call->by);
	page_end(view->page);
	return api_print(call, NULL, NULL, err);
}

int api_io(struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	struct page *page = view->page;
	AUTO(io_stats_deinit) struct io_stats stats = { 0 };
	io_stats_observe(&stats, &view->pass);
	int result = query_scan(&call->query, &view->pass, err);
	if (result < 0)
		return result;

	KEYED_SORT(&stats.devices, latencies.total);
	page_table(page, "devices", 0, 0);
	ARRAY_FOREACH(&stats.devices, row) {
		page_row(page);
		page_count(page, NULL, "id", row->key);
		page_text(page, NULL, "device", view->model->devices.items[row->key]);
		cell_requests(view, row);
	}
	page_end(page);
	AUTO(io_table_deinit) io_table groups = io_stats_by(&stats, call->by);
	size_t shown = api_begin_table(view, "groups", groups.count, call->limit);
	for (size_t i = 0; i < shown; i++) {
		page_row(page);
		cell_who(view, call->by, key_high(groups.items[i].key));
		page_flag(page, "writeback", key_low(groups.items[i].key));
		cell_requests(view, &groups.items[i]);
	}
	page_end(page);
	return api_print(call, NULL, NULL, err);
}

// The tables of threads, waits, IO and functions.
#include <string.h>

#include "client/analysis/io_stats.h"
#include "client/web/api.h"

#define USUAL_ROWS 1000

struct table_options {
	int by;
	int64_t limit;
};

static int read_options(const struct api_call *call, enum group_by usual,
			struct table_options *options, struct error *err)
{
	*options = (struct table_options){ usual, USUAL_ROWS };
	return parameter_choice(call->parameters, "by", group_by_names, &options->by, err)
		       ?: parameter_count(call->parameters, "limit", 0, INT32_MAX, &options->limit,
					  err);
}

// Returns how many rows to write.
static size_t begin_table(struct view *view, const char *key, size_t count, int64_t limit)
{
	page_count(view->page, NULL, PHRASE("%s_count", key), count);
	return page_table(view->page, key, count, (size_t)limit);
}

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
	page_duration(page, NULL, "run_ns", row->state_ns[STATE_RUNNING]);
	page_duration(page, NULL, "runnable_ns", time_figures_runnable(row));
	page_duration(page, NULL, "blocked_ns", row->state_ns[STATE_BLOCKED]);
	page_duration(page, NULL, "uncertain_ns", row->uncertain_ns);
	page_count(page, NULL, "blocks", row->blocks);
	page_count(page, NULL, "preemptions", row->preemptions);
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
	size_t shown = begin_table(view, "groups", groups.count, limit);
	for (size_t i = 0; i < shown; i++)
		write_thread(view, &groups.items[i], by);
	page_end(view->page);
	return 0;
}

int api_threads(struct api_call *call, struct error *err)
{
	struct table_options options;
	return read_options(call, BY_THREAD, &options, err)
		       ?: api_write_threads(&call->view, &call->query, options.by, options.limit, err)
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
	struct table_options options;
	AUTO(waits_deinit) struct waits waits = { 0 };
	waits_observe(&waits, &view->pass);
	int result = read_options(call, BY_STACK, &options, err)
			     ?: query_scan(&call->query, &view->pass, err);
	if (result < 0)
		return result;
	AUTO(wait_table_deinit) wait_table sites = waits_by_site(&waits, options.by);
	size_t shown = begin_table(view, "waits", sites.count, options.limit);
	for (size_t i = 0; i < shown; i++)
		write_wait(view, &sites.items[i], options.by);
	page_end(view->page);
	return api_print(call, NULL, NULL, err);
}

int api_io(struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	struct page *page = view->page;
	struct table_options options;
	AUTO(io_stats_deinit) struct io_stats stats = { 0 };
	io_stats_observe(&stats, &view->pass);
	int result = read_options(call, BY_THREAD, &options, err)
			     ?: query_scan(&call->query, &view->pass, err);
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
	AUTO(io_table_deinit) io_table groups = io_stats_by(&stats, options.by);
	size_t shown = begin_table(view, "groups", groups.count, options.limit);
	for (size_t i = 0; i < shown; i++) {
		page_row(page);
		cell_who(view, options.by, key_high(groups.items[i].key));
		page_flag(page, "writeback", key_low(groups.items[i].key));
		cell_requests(view, &groups.items[i]);
	}
	page_end(page);
	return api_print(call, NULL, NULL, err);
}

// The index has merged like samples already, so their entries need no look-up.
static void append_entry(struct profile *profile, const struct profile_piece *piece)
{
	must(ARRAY_PUSH(&profile->entries,
			(struct profile_entry){ 0, piece->time_ns, piece->count, piece->actor,
						piece->stack, piece->state }));
}

int api_scan_profile(const struct api_call *call, const struct query *query, enum flame_roots roots,
		     struct pass *pass, struct profile *profile, struct error *err)
{
	int kind = PROFILE_CPU;
	int result = parameter_choice(call->parameters, "view", profile_view_names, &kind, err)
			     ?: view_require(&call->view, profile_view_flag(kind),
					     PHRASE("the %s view", profile_view_names[kind]), err);
	if (result < 0)
		return result;
	profile_observe_pieces(profile, pass, kind, kind == PROFILE_CPU ? append_entry : NULL);
	struct index_query merging = query->in_index;
	merging.kinship = flame_kinships[roots];
	return time_index_scan(query->source->index, &merging, pass, err);
}

int api_functions(struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	struct table_options options;
	AUTO(profile_deinit) struct profile profile = { 0 };
	int result = read_options(call, BY_STACK, &options, err)
			     ?: api_scan_profile(call, &call->query, ROOTS_NONE, &view->pass,
						 &profile, err);
	if (result < 0)
		return result;
	AUTO(keyed_deinit) function_table functions = functions_of(&profile);
	// By their own time, a limit would drop main().
	KEYED_SORT(&functions, total_ns);
	page_duration(view->page, NULL, "total_ns", profile.total_ns);
	page_count(view->page, NULL, "functions_count", functions.count);
	part_functions(view, &profile, &functions, (size_t)options.limit);
	return api_print(call, NULL, NULL, err);
}

static void write_neighbours(struct view *view, const char *key, const tally *functions,
			     int64_t limit)
{
	size_t shown = begin_table(view, key, functions->count, limit);
	for (size_t i = 0; i < shown; i++) {
		page_row(view->page);
		cell_function(view, NULL, (uint32_t)functions->items[i].key);
		page_duration(view->page, NULL, "total_ns", functions->items[i].total);
	}
	page_end(view->page);
}

int api_function(struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	struct page *page = view->page;
	const char *name = parameter_text(call->parameters, "name");
	if (!name)
		return error_set(err, -EINVAL, "name the function: name=main");
	struct table_options options;
	AUTO(profile_deinit) struct profile profile = { 0 };
	int result = read_options(call, BY_STACK, &options, err)
			     ?: api_scan_profile(call, &call->query, ROOTS_NONE, &view->pass,
						 &profile, err);
	if (result < 0)
		return result;

	// Names are compared by their addresses.
	const char *known = name;
	ARRAY_FOREACH(&view->model->functions, function)
		known = strcmp(function->name, name) == 0 ? function->name : known;
	AUTO(function_focus_deinit)
	struct function_focus focus = function_focus_on(&profile, known);
	page_duration(page, NULL, "self_ns", focus.self_ns);
	page_duration(page, NULL, "total_ns", focus.total_ns);
	write_neighbours(view, "callers", &focus.callers, options.limit);
	write_neighbours(view, "callees", &focus.callees, options.limit);
	size_t shown = begin_table(view, "lines", focus.lines.count, options.limit);
	for (const struct line_figures *row = focus.lines.items; shown--; row++) {
		page_row(page);
		page_text(page, NULL, "source", view->model->sources.items[key_high(row->key)]);
		page_id(page, NULL, "line", key_low(row->key));
		page_duration(page, NULL, "self_ns", row->self_ns);
		page_duration(page, NULL, "total_ns", row->total_ns);
	}
	page_end(page);
	return api_print(call, NULL, NULL, err);
}

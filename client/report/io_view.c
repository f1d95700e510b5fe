// The io view: block requests by device and by submitter.
#include "client/analysis/io_stats.h"
#include "client/report/view.h"

#define USUAL_ROWS 5

static void write_devices(struct view *view, const io_table *devices)
{
	struct page *page = view->page;
	int64_t duration_ns = MAX(pass_duration(&view->pass), 1);
	size_t shown = page_table(page, "devices", devices->count, view_limit(view, USUAL_ROWS));
	for (const struct io_figures *row = devices->items; shown--; row++) {
		page_row(page);
		page_text(page, "DEVICE", "device", view->model->devices.items[row->key]);
		cell_requests(view, row);
		page_share(page, "BUSY", "busy_ns", row->busy_ns, duration_ns);
		page_real(page, "DEPTH", "mean_depth",
			  (double)row->request_ns / (double)duration_ns);
		page_count(page, "PEAK", "max_depth", row->max_depth);
		cell_time(view, NULL, "max_depth_time", row->max_depth_time);
		if (!page->out)
			part_histogram(view, NULL, &row->latencies);
	}
	page_end(page);
	ARRAY_FOREACH(devices, row) {
		if (row->failures)
			page_line(page, "%s request%s FAILED on %s.", COUNT(row->failures),
				  PLURAL(row->failures), view->model->devices.items[row->key]);
	}
	page_gap(page);
}

static void write_submitters(struct view *view, const struct io_stats *stats, enum group_by by)
{
	struct page *page = view->page;
	AUTO(io_table_deinit) io_table groups = io_stats_by(stats, by);
	size_t shown = page_table(page, "groups", groups.count, view_limit(view, USUAL_ROWS));
	for (const struct io_figures *row = groups.items; shown--; row++) {
		bool writeback = key_low(row->key);
		page_row(page);
		cell_group(view, NULL, by, key_high(row->key));
		page_text(page, group_heading(by), NULL,
			  PHRASE("%s%s", writeback ? "writeback: " : "",
				 phrase_group(view->model, by, key_high(row->key)).text));
		page_flag(page, "writeback", writeback);
		cell_requests(view, row);
		if (!page->out)
			part_histogram(view, NULL, &row->latencies);
	}
	page_end(page);
}

// A request has no stack. The wait for it has.
static void write_io_waits(struct view *view, const struct waits *waits)
{
	AUTO(wait_table_deinit) wait_table sites = waits_by_site(waits, BY_STACK);
	AUTO(keyed_deinit) wait_table for_io = { 0 };
	ARRAY_FOREACH(&sites, site) {
		if (site->category == WAIT_FOR_IO)
			must(ARRAY_PUSH(&for_io, *site));
	}
	part_wait_sites(view, &for_io, view_limit(view, USUAL_ROWS));
}

int io_view_write(struct view *view, struct error *err)
{
	enum group_by by = view_by(view, BY_PROCESS);
	AUTO(io_stats_deinit) struct io_stats stats = { 0 };
	AUTO(waits_deinit) struct waits waits = { 0 };
	io_stats_observe(&stats, &view->pass);
	int result = view_require(view, HAS_IO, "the io view", err);
	if (result == 0 && by == BY_STACK) {
		waits_observe(&waits, &view->pass);
		result = view_require(view, HAS_SCHEDULING, "IO by stack", err);
	}
	result = result ?: view_scan(view, err);
	if (result < 0)
		return result;

	write_devices(view, &stats.devices);
	if (by == BY_STACK)
		write_io_waits(view, &waits);
	else
		write_submitters(view, &stats, by);
	page_gap(view->page);
	if (!stats.devices.count) {
		page_line(
			view->page,
			"No block IO. Reads from the page cache, and writes that stay in it, reach no device.");
		return 0;
	}

	const struct io_figures *busiest = &stats.devices.items[0];
	if (view->page->out)
		part_histogram(view,
			       PHRASE("LATENCY OF %s", view->model->devices.items[busiest->key]),
			       &busiest->latencies);
	page_gap(view->page);
	if (busiest->latencies.count)
		page_line(view->page, "Slowest request: %s, at %s.",
			  DURATION(busiest->latencies.max),
			  view_offset(view, busiest->latencies.max_time, NS_PER_MS).text);
	if (by != BY_STACK && model_has(view->model, HAS_SCHEDULING))
		VIEW_NEXT(view, "report", "--view", "io", "--by", "stack");
	return 0;
}

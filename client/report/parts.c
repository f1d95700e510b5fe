// Tables and remarks that several screens show.
#include <string.h>

#include "client/report/view.h"
#include "client/text/chart.h"
#include "client/text/terminal.h"

#define HISTOGRAM_ROWS 10
#define WAIT_FIGURE_COLUMNS 43

void part_functions(struct view *view, const struct profile *profile,
		    const function_table *functions, size_t limit)
{
	struct page *page = view->page;
	int64_t whole = profile->total_ns;
	struct phrase heading = phrase_printf(
		"%s, %s", profile->view == PROFILE_CPU ? "CPU" : "WALL", DURATION(whole));
	size_t count = functions->count;
	while (page->out && limit && view->options->order == ORDER_SELF && count &&
	       !functions->items[count - 1].self_ns)
		count--;
	size_t shown = page_table(page, "functions", count, limit);
	for (const struct function_figures *row = functions->items; shown--; row++) {
		page_row(page);
		if (!row->key && row->runnable_ns > row->total_ns / 2)
			page_text(page, heading.text, "function", "[preempted]");
		else
			cell_function(view, heading.text, (uint32_t)row->key);
		page_number(page, "SELF", "self_ns", row->self_ns,
			    PERCENT_FINE(row->self_ns, whole));
		page_number(page, "TOTAL", "total_ns", row->total_ns,
			    PERCENT_FINE(row->total_ns, whole));
		if (profile->view == PROFILE_WALL) {
			page_duration(page, "RUNNING", "run_ns",
				      row->total_ns - row->blocked_ns - row->runnable_ns);
			page_duration(page, "RUNNABLE", "runnable_ns", row->runnable_ns);
			page_duration(page, "BLOCKED", "blocked_ns", row->blocked_ns);
		}
		page_text(page, "CALLED MOSTLY FROM", "called_from",
			  phrase_callers(view->model, row).text);
	}
	page_end(page);
}

void part_stacks(struct view *view, const struct profile *profile, size_t limit)
{
	struct page *page = view->page;
	AUTO(keyed_deinit) profile_table stacks = profile_by(profile, BY_STACK);
	AUTO(array_cleanup) frame_list frames = { 0 };
	size_t shown = page_table(page, "stacks", stacks.count, limit);
	for (const struct profile_entry *row = stacks.items; shown--; row++) {
		page_row(page);
		page_number(page, "SHARE", NULL, 0, PERCENT_FINE(row->time_ns, profile->total_ns));
		page_duration(page, "TIME", "total_ns", row->time_ns);
		page_count(page, NULL, "count", row->count);
		page_text(page, profile->view == PROFILE_WALL ? "STATE" : NULL, "state",
			  state_name(row->state));
		cell_stack(view, row->stack);
		if (row->state == STATE_RUNNING)
			must(stack_expand(view->model, row->stack, &frames));
		else
			call_path_own(view->model, row->stack, &frames);
		size_t columns = profile->view == PROFILE_WALL ? 72 : 82;
		page_text(page, "STACK", NULL,
			  frames.count ? phrase_frames(view->model, &frames, columns).text
				       : "[unknown]");
	}
	page_end(page);
}

void part_wait_sites(struct view *view, const wait_table *sites, size_t limit)
{
	struct page *page = view->page;
	size_t shown = page_table(page, "waits", sites->count, limit);
	size_t wait_columns = strlen("BLOCKED ON");
	for (size_t i = 0; i < shown; i++)
		wait_columns =
			MAX(wait_columns,
			    terminal_width(
				    phrase_site(view->model, &sites->items[i], WAIT_COLUMNS).text));
	for (const struct wait_figures *row = sites->items; shown--; row++) {
		page_row(page);
		page_text(page, "BLOCKED ON", NULL,
			  phrase_site(view->model, row, WAIT_COLUMNS).text);
		cell_wait_object(view, NULL, row->wait_object);
		page_count(page, NULL, "objects", row->objects);
		page_duration(page, "TOTAL", "total_ns", row->total_ns);
		page_count(page, "COUNT", "count", row->lengths.count);
		cell_percentiles(view, &row->lengths, true);
		page_duration(page, NULL, "inferred_ns", row->inferred_ns);
		page_duration(page, NULL, "unfinished_ns", row->open_ns);
		cell_wait_stack(view, row->wait_object, row->stack,
				TERMINAL_COLUMNS - WAIT_FIGURE_COLUMNS - page->indent -
					wait_columns);
	}
	page_end(page);
}

// Bounds are powers of two, at which a histogram's counts are exact.
void part_histogram(struct view *view, const char *heading, const struct histogram *lengths)
{
	int low = 0, high = 1;
	while (high < HISTOGRAM_RANGE_BITS && (int64_t)1 << high <= lengths->max)
		high++;
	while (low + 1 < high && !histogram_count_below(lengths, (int64_t)2 << low))
		low++;
	int step = view->page->out ? (high - low + HISTOGRAM_ROWS - 1) / HISTOGRAM_ROWS : 1;

	page_table(view->page, "histogram", 0, 0);
	uint64_t before = 0;
	for (int bit = low; before < lengths->count; bit += step) {
		int64_t from = bit ? (int64_t)1 << bit : 0, below = (int64_t)1 << (bit + step);
		uint64_t count = (bit + step >= high ? lengths->count
						     : histogram_count_below(lengths, below)) -
				 before;
		before += count;
		page_row(view->page);
		page_number(view->page, heading, "from_ns", from,
			    PHRASE("%s to %6s", DURATION(from), DURATION(below)));
		page_duration(view->page, NULL, "below_ns", below);
		page_count(view->page, "COUNT", "count", count);
		page_text(view->page, "", NULL,
			  chart_bar((double)count, (double)lengths->count, CHART_COLUMNS).text);
	}
	page_end(view->page);
}

void part_uncertainty(struct view *view, const struct time_figures *total)
{
	page_duration(view->page, NULL, "uncertain_ns", total->uncertain_ns);
	if (!total->uncertain_ns)
		return;
	page_line(
		view->page,
		"Events were lost: %s (%s) of thread time is in intervals that span a loss. It counts "
		"as the state last seen, and is left out of percentiles and causes.",
		DURATION(total->uncertain_ns),
		PERCENT(total->uncertain_ns, time_figures_wall(total)));
}

// `profctl diff`: what got slower or faster.
#include <math.h>

#include "client/analysis/comparison.h"
#include "client/report/view.h"
#include "client/store/scan.h"

#define USUAL_ROWS 7

struct diff {
	struct view views[2];
	struct compared sides[2];
	struct comparison comparison;
	struct page *page;
};

static void diff_deinit(struct diff *diff)
{
	for (int side = OLD; side <= NEW; side++) {
		compared_deinit(&diff->sides[side]);
		view_deinit(&diff->views[side]);
	}
}

static bool both_have(const struct diff *diff, uint32_t flag)
{
	return model_has(diff->views[OLD].model, flag) && model_has(diff->views[NEW].model, flag);
}

static struct phrase name_amount(const struct diff *diff, double scaled_ns)
{
	if (scaled_ns == 0)
		return phrase_printf("-");
	return phrase_printf("%s%s", DURATION(llround(scaled_ns)),
			     diff->comparison.absolute ? "" : "/s");
}

static struct phrase name_change(double before, double after)
{
	if (before == 0 || after == 0)
		return phrase_printf("%s", before == after ? "" : before == 0 ? "new" : "gone");
	if (after >= 3 * before)
		return phrase_printf("x%.1f", after / before);
	return phrase_printf("%+.0f%%", 100 * (after / before - 1));
}

static void write_sides(struct diff *diff)
{
	struct page *page = diff->page;
	page_table(page, "recordings", 0, 0);
	for (int side = OLD; side <= NEW; side++) {
		struct view *view = &diff->views[side];
		AUTO(time_figures_deinit)
		struct time_figures total = thread_times_total(&diff->sides[side].times);
		page_row(page);
		view_heading(view);
		page_text(page, "", NULL,
			  PHRASE("%s %s", side == OLD ? "old" : "new",
				 recording_path(view->recording)));
		page_duration(page, "LENGTH", NULL, pass_duration(&view->pass));
		page_duration(page, "CPU", "run_ns", total.state_ns[STATE_RUNNING]);
		page_real(page, "CPUS USED", NULL,
			  (double)total.state_ns[STATE_RUNNING] /
				  (double)MAX(pass_duration(&view->pass), 1));
		if (both_have(diff, HAS_SCHEDULING)) {
			page_duration(page, "RUNNABLE", "runnable_ns",
				      time_figures_runnable(&total));
			page_duration(page, "BLOCKED", "blocked_ns", total.state_ns[STATE_BLOCKED]);
		}
		page_count(page, "SAMPLES", "samples", diff->sides[side].profile.samples);
		page_text(page, "", NULL, view_losses(view).text);
	}
	page_end(page);
	page_gap(page);
}

static void cell_amounts(struct diff *diff, const struct difference *row)
{
	static const char *const verdicts[] = { "noise", "more", "less", "same total" };
	struct page *page = diff->page;
	page_number(page, "OLD", "old_ns", row->time_ns[OLD],
		    name_amount(diff, row->scaled_ns[OLD]).text);
	page_number(page, "NEW", "new_ns", row->time_ns[NEW],
		    name_amount(diff, row->scaled_ns[NEW]).text);
	page_real(page, NULL, "old_scaled_ns", row->scaled_ns[OLD]);
	page_real(page, NULL, "new_scaled_ns", row->scaled_ns[NEW]);
	page_number(page, "CHANGE", NULL, 0,
		    name_change(row->scaled_ns[OLD], row->scaled_ns[NEW]).text);
	page_text(page, NULL, "verdict", verdicts[row->verdict]);
	page_count(page, NULL, "old_count", row->counts[OLD]);
	page_count(page, NULL, "new_count", row->counts[NEW]);
}

// The screen shows only real changes.
static size_t begin_changes(struct diff *diff, const char *key, const difference_table *rows)
{
	size_t count = diff->page->out ? 0 : rows->count;
	while (count < rows->count && rows->items[count].verdict != VERDICT_NOISE)
		count++;
	return page_table(diff->page, key, count, view_limit(&diff->views[NEW], USUAL_ROWS));
}

// Returns the function that grew most, or 0.
static uint32_t write_functions(struct diff *diff)
{
	static const char *const remarks[] = { "", "slower", "faster", "same time in all" };
	struct page *page = diff->page;
	AUTO(keyed_deinit) difference_table rows = comparison_of_functions(&diff->comparison);
	uint32_t worst = 0;
	size_t shown = begin_changes(diff, "functions", &rows);
	for (size_t i = 0; i < shown; i++) {
		const struct difference *row = &rows.items[i];
		page_row(page);
		cell_function(&diff->views[row->side],
			      diff->comparison.with_callees ? "CPU, with callees" : "CPU, own time",
			      row->function);
		cell_amounts(diff, row);
		page_real(page, NULL, "sigmas", row->sigmas);
		page_text(page, "", NULL, remarks[row->verdict]);
		worst = !worst && row->verdict == VERDICT_MORE ? row->function : worst;
	}
	page_end(page);
	if (shown == rows.count || rows.items[shown].verdict == VERDICT_NOISE)
		page_line(page, "No %sfunction changed by more than sampling noise.",
			  shown ? "other " : "");
	page_gap(page);
	return worst;
}

void part_function_changes(struct view views[2], const struct comparison *comparison)
{
	write_functions(&(struct diff){
		{ views[OLD], views[NEW] }, .comparison = *comparison, .page = views[NEW].page });
}

static void write_waits(struct diff *diff)
{
	struct page *page = diff->page;
	AUTO(keyed_deinit) difference_table rows = comparison_of_waits(&diff->comparison);
	size_t shown = begin_changes(diff, "waits", &rows);
	for (size_t i = 0; i < shown; i++) {
		const struct difference *row = &rows.items[i];
		page_row(page);
		cell_wait_object(&diff->views[row->side], "BLOCKED ON", row->wait_object);
		cell_amounts(diff, row);
		page_number(page, "OLD P99", "old_p99_ns", row->p99_ns[OLD],
			    row->counts[OLD] ? DURATION(row->p99_ns[OLD]) : "-");
		page_number(page, "NEW P99", "new_p99_ns", row->p99_ns[NEW],
			    row->counts[NEW] ? DURATION(row->p99_ns[NEW]) : "-");
		cell_wait_stack(&diff->views[row->side], row->wait_object, row->stack, 30);
	}
	page_end(page);
	if (!shown)
		page_line(page, "No wait changed by a tenth or more.");
	page_gap(page);
}

static void write_advice(struct diff *diff, uint32_t worst_function)
{
	struct view *view = &diff->views[NEW];
	double ratio = (double)pass_duration(&view->pass) /
		       (double)MAX(pass_duration(&diff->views[OLD].pass), 1);
	if (!diff->comparison.absolute && diff->comparison.by_share)
		page_line(
			diff->page,
			"Times are per second of CPU time, since imported stacks have no length.");
	else if (!diff->comparison.absolute && fabs(ratio - 1) > 0.1)
		page_line(
			diff->page,
			"Times are per second of recording. If both did the same work, compare totals with --absolute.");
	if (worst_function)
		VIEW_NEXT(view, "report", "--view", "cpu", "--function",
			  view->model->functions.items[worst_function].name);
}

int diff_write(struct recording *const recordings[2], const struct selection selections[2],
	       const struct report_options *options, struct page *page, struct error *err)
{
	AUTO(diff_deinit)
	struct diff diff = {
		.comparison = { .absolute = options->absolute,
				.with_callees = options->order == ORDER_TOTAL },
		.page = page,
	};
	for (int side = OLD; side <= NEW; side++) {
		struct view *view = &diff.views[side];
		*view = view_of(recordings[side], &selections[side], options, page);
		diff.comparison.sides[side] = &diff.sides[side];
		compared_observe(&diff.sides[side], &view->pass);
		uint32_t wanted = HAS_SAMPLES | HAS_SCHEDULING;
		wanted &= side == NEW ? diff.views[OLD].model->info.flags : wanted;
		int result = view_require(view, wanted, "this comparison", err)
				     ?: recording_scan(recordings[side], &view->pass, err);
		if (result < 0)
			return result;
	}

	diff.comparison.by_share =
		!view_has_times(&diff.views[OLD]) || !view_has_times(&diff.views[NEW]);
	page_flag(page, "absolute", options->absolute);
	write_sides(&diff);
	uint32_t worst_function = both_have(&diff, HAS_SAMPLES) ? write_functions(&diff) : 0;
	if (both_have(&diff, HAS_SCHEDULING))
		write_waits(&diff);
	write_advice(&diff, worst_function);
	return 0;
}

// The views cpu, offcpu and wall: time by function, group or stack, or around one function.
#include "client/report/view.h"

#define USUAL_ROWS 16
#define FOCUS_ROWS 6
#define LIKE_NAMES_SHOWN 4

static void write_neighbours(struct view *view, const char *heading, const char *key,
			     const tally *functions, int64_t whole)
{
	size_t shown = page_table(view->page, key, functions->count, view_limit(view, FOCUS_ROWS));
	for (const struct tally_row *row = functions->items; shown--; row++) {
		page_row(view->page);
		page_number(view->page, "SHARE", NULL, 0, PERCENT_FINE(row->total, whole));
		page_duration(view->page, "TIME", "total_ns", row->total);
		cell_function(view, heading, (uint32_t)row->key);
	}
	page_end(view->page);
	page_gap(view->page);
}

static void write_lines(struct view *view, const struct function_focus *focus)
{
	struct page *page = view->page;
	size_t shown = page_table(page, "lines", focus->lines.count, view_limit(view, FOCUS_ROWS));
	for (const struct line_figures *row = focus->lines.items; shown--; row++) {
		const char *source = view->model->sources.items[key_high(row->key)];
		page_row(page);
		page_number(page, "SHARE", NULL, 0, PERCENT_FINE(row->total_ns, focus->total_ns));
		page_duration(page, "TIME", "total_ns", row->total_ns);
		page_duration(page, "SELF", "self_ns", row->self_ns);
		page_text(page, "LINE", NULL,
			  PHRASE("%s:%u", path_short_name(source), key_low(row->key)));
		page_text(page, NULL, "source", source);
		page_count(page, NULL, "line", key_low(row->key));
	}
	page_end(page);
	if (!focus->lines.count)
		page_line(
			page,
			"No source lines: its file has no debug data. profctl symbolize can add them.");
}

static struct phrase list_functions(const struct model *model, const function_table *functions,
				    size_t first)
{
	struct phrase list = { "" };
	for (size_t i = first; i < MIN(functions->count, first + LIKE_NAMES_SHOWN); i++)
		phrase_add(
			&list, "%s%s", i > first ? ", " : "",
			phrase_cut(model->functions.items[functions->items[i].key].name, 60).text);
	return list;
}

static int write_focus(struct view *view, const struct profile *profile, struct error *err)
{
	struct page *page = view->page;
	AUTO(keyed_deinit) function_table functions = functions_of(profile);
	AUTO(keyed_deinit)
	function_table matches =
		functions_matching(view->model, &functions, view->options->function);
	if (!matches.count)
		return error_set(
			err, -ENOENT,
			"no function like '%s' is on the selected stacks\n  the hottest are: %s",
			view->options->function,
			functions.count ? list_functions(view->model, &functions, 0).text : "none");

	const struct function *function = &view->model->functions.items[matches.items[0].key];
	AUTO(function_focus_deinit)
	struct function_focus focus = function_focus_on(profile, function->name);
	cell_function(view, NULL, (uint32_t)matches.items[0].key);
	page_duration(page, NULL, "function_total_ns", focus.total_ns);
	page_duration(page, NULL, "function_self_ns", focus.self_ns);
	page_line(page, "%s in %s: %s (%s) in all, %s (%s) in itself", function->name,
		  file_short_name(view->model, function->file), DURATION(focus.total_ns),
		  PERCENT_FINE(focus.total_ns, profile->total_ns), DURATION(focus.self_ns),
		  PERCENT_FINE(focus.self_ns, profile->total_ns));
	if (matches.count > 1)
		page_line(page, "Also like that name: %s",
			  list_functions(view->model, &matches, 1).text);
	page_gap(page);
	write_neighbours(view, "CALLED FROM", "callers", &focus.callers, focus.total_ns);
	write_neighbours(view, "CALLS", "callees", &focus.callees, focus.total_ns);
	write_lines(view, &focus);
	return 0;
}

static void write_groups(struct view *view, const struct profile *profile, enum group_by by)
{
	struct page *page = view->page;
	AUTO(keyed_deinit) profile_table groups = profile_by(profile, by);
	AUTO(keyed_deinit) hottest_table hottest = functions_hottest_by(profile, by);
	size_t shown = page_table(page, "groups", groups.count, view_limit(view, USUAL_ROWS));
	for (const struct profile_entry *row = groups.items; shown--; row++) {
		page_row(page);
		cell_group(view, group_heading(by), by, row->actor);
		page_number(page, "SHARE", NULL, 0, PERCENT_FINE(row->time_ns, profile->total_ns));
		page_duration(page, "TIME", "total_ns", row->time_ns);
		if (profile->view != PROFILE_WALL)
			page_count(page, profile->view == PROFILE_CPU ? "SAMPLES" : "WAITS",
				   "count", row->count);
		const struct hottest_function *most = KEYED_AT(&hottest, row->actor);
		cell_function(view, "TOP FUNCTION", most->function);
		page_share(page, "", "function_self_ns", most->self_ns, row->time_ns);
	}
	page_end(page);
}

static void write_functions(struct view *view, const struct profile *profile)
{
	AUTO(keyed_deinit) function_table functions = functions_of(profile);
	const char *hottest = functions.count && functions.items[0].key
				      ? view->model->functions.items[functions.items[0].key].name
				      : NULL;
	if (view->options->order == ORDER_TOTAL)
		KEYED_SORT(&functions, total_ns);
	part_functions(view, profile, &functions, view_limit(view, USUAL_ROWS));
	page_gap(view->page);
	part_stack_quality(view, profile);
	if (hottest)
		VIEW_NEXT(view, "report", "--view", profile_view_names[profile->view], "--function",
			  hottest);
}

// Threads that never had work come last.
static void write_sites(struct view *view, const struct waits *waits)
{
	AUTO(wait_table_deinit) wait_table sites = waits_by_site(waits, BY_STACK);
	AUTO(keyed_deinit) wait_table ordered = { 0 };
	for (int background = false; background <= true; background++) {
		ARRAY_FOREACH(&sites, site) {
			if (wait_is_background(&view->pass, site) == background)
				must(ARRAY_PUSH(&ordered, *site));
		}
	}
	part_wait_sites(view, &ordered, view_limit(view, USUAL_ROWS));
	page_gap(view->page);
	if (!model_has(view->model, PROFILERD_OFFCPU_EVENTS))
		page_line(view->page, "Stacks of waits were not recorded: add offcpu to --flags.");
	if (ordered.count)
		VIEW_NEXT(
			view, "why",
			PHRASE("%d", pass_actor_thread(&view->pass, ordered.items[0].actor)->tid));
}

int profile_view_write(struct view *view, enum profile_view kind, struct error *err)
{
	bool by_site = kind == PROFILE_OFFCPU && view->options->by == REPORT_DEFAULT &&
		       !view->options->function;
	AUTO(profile_deinit) struct profile profile = { 0 };
	AUTO(waits_deinit) struct waits waits = { 0 };
	profile_observe(&profile, &view->pass, kind);
	if (by_site)
		waits_observe(&waits, &view->pass);
	int result = view_require(view, profile_view_flag(kind),
				  PHRASE("the %s view", profile_view_names[kind]), err)
			     ?: view_scan(view, err);
	if (result < 0)
		return result;

	page_duration(view->page, NULL, "total_ns", profile.total_ns);
	page_count(view->page, NULL, "samples", profile.samples);
	if (view->options->function)
		return write_focus(view, &profile, err);
	if (!profile.total_ns)
		page_line(view->page,
			  kind == PROFILE_CPU
				  ? "No samples: the selected threads were never caught on a CPU."
				  : "The selected threads did not wait.");
	if (by_site)
		write_sites(view, &waits);
	else if (view->options->by == REPORT_DEFAULT)
		write_functions(view, &profile);
	else if (view->options->by == BY_STACK)
		part_stacks(view, &profile, view_limit(view, USUAL_ROWS));
	else
		write_groups(view, &profile, view->options->by);
	return 0;
}

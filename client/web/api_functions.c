// The table of functions, and one function's callers, callees and lines.
#include <string.h>

#include "client/web/api.h"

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
	AUTO(profile_deinit) struct profile profile = { 0 };
	int result = api_scan_profile(call, &call->query, ROOTS_NONE, &view->pass, &profile, err);
	if (result < 0)
		return result;
	AUTO(keyed_deinit) function_table functions = functions_of(&profile);
	// By their own time, a limit would drop main().
	KEYED_SORT(&functions, total_ns);
	page_duration(view->page, NULL, "total_ns", profile.total_ns);
	page_count(view->page, NULL, "functions_count", functions.count);
	part_functions(view, &profile, &functions, (size_t)call->limit);
	return api_print(call, NULL, NULL, err);
}

static void write_neighbours(struct view *view, const char *key, const tally *functions,
			     int64_t limit)
{
	size_t shown = api_begin_table(view, key, functions->count, limit);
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
	AUTO(profile_deinit) struct profile profile = { 0 };
	int result = api_scan_profile(call, &call->query, ROOTS_NONE, &view->pass, &profile, err);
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
	write_neighbours(view, "callers", &focus.callers, call->limit);
	write_neighbours(view, "callees", &focus.callees, call->limit);
	size_t shown = api_begin_table(view, "lines", focus.lines.count, call->limit);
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

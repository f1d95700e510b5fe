#include "client/web/api.h"

#include <string.h>

#define USUAL_ROWS 1000

static bool holds_loss(const struct source *source, const struct loss *loss)
{
	return loss->end_time >= time_index_start(source->index) &&
	       loss->start_time <= source->selection.until;
}

json_t *api_progress(const struct source *source)
{
	const struct model *model = source_model(source);
	json_t *progress = json_pack("{ss}", "state", source_state_name(source));
	if (source->state >= SOURCE_FAILED)
		progress = json_put(progress, "failure", json_text(source->failure.message));
	else if (*model->info.failure)
		progress = json_put(progress, "failure", json_text(model->info.failure));
	if (source->state == SOURCE_BROKEN)
		return progress;
	json_int_t lost = 0;
	ARRAY_FOREACH(&model->losses, loss) {
		if (holds_loss(source, loss))
			lost += (json_int_t)loss->count;
	}
	int64_t recorded = MIN(model->info.end_time, source->selection.until);
	json_object_update_new(progress,
			       json_pack("{sI sI sI sI sb}", "start_time",
					 (json_int_t)time_index_start(source->index), "end_time",
					 (json_int_t)time_index_end(source->index), "recorded_time",
					 (json_int_t)recorded, "lost", lost, "finished",
					 model->info.finished));
	return progress;
}

json_t *api_loss(const struct loss *loss)
{
	return json_pack("{sI sI sI sb}", "start_time", (json_int_t)loss->start_time, "end_time",
			 (json_int_t)loss->end_time, "count", (json_int_t)loss->count, "gap",
			 loss->place == LOST_IN_GAP);
}

static void write_losses(const struct source *source, struct page *page)
{
	const struct model *model = source_model(source);
	json_t *list = json_array();
	for (size_t i = 1; i < model->losses.count; i++)
		if (holds_loss(source, &model->losses.items[i]))
			list = json_push(list, api_loss(&model->losses.items[i]));
	page_json(page, "losses", list);
}

static const char *title_of(const struct source *source)
{
	return source->title ?: path_short_name(recording_path(source->recording));
}

static int api_info(struct api_call *call, struct error *err)
{
	const struct source *source = call->query.source;
	const struct model *model = call->view.model;
	const struct capture_info *info = &model->info;
	struct page *page = call->view.page;
	int shown = (int)strcspn(info->command, source->hides_args ? " " : "");
	AUTO_FREE char *command = strndup(info->command, (size_t)shown);
	page_text(page, NULL, "version", PROFILERD_VERSION);
	page_text(page, NULL, "title", title_of(source));
	page_text(page, NULL, "baseline", source->baseline ? title_of(source->baseline) : NULL);
	page_text(page, NULL, "command", command);
	page_text(page, NULL, "scope", info->scope);
	page_text(page, NULL, "view", profile_view_names[source->first_view]);
	page_text(page, NULL, "host", info->host);
	page_text(page, NULL, "system", info->system);
	page_duration(page, NULL, "origin_time", source->origin);
	page_text(page, NULL, "origin_wall_time",
		  model->clocks.count > 1
			  ? units_rfc3339(model_wall_time(model, source->origin)).text
			  : NULL);
	page_count(page, NULL, "cpus", info->cpus);
	page_count(page, NULL, "online_cpus", info->online_cpus);
	page_duration(page, NULL, "interval_ns", info->interval_ns);
	page_flag(page, "has_samples", model_has(model, HAS_SAMPLES));
	page_flag(page, "has_scheduling", model_has(model, HAS_SCHEDULING));
	page_flag(page, "has_io", model_has(model, HAS_IO));
	write_losses(source, page);
	must(json_object_update_new(page->root, api_progress(source)));
	return api_print(call, NULL, NULL, err);
}

static const struct route {
	const char *name;
	int (*answer)(struct api_call *call, struct error *err);
	const char *parameters;
	uint32_t needs;
	enum group_by usual_by;
} routes[] = {
	{ "info", api_info, " partial " },
	{ "threads", api_threads, SELECTING "by limit ", 0, BY_THREAD },
	{ "waits", api_waits, SELECTING "by limit ", HAS_SCHEDULING, BY_STACK },
	{ "io", api_io, SELECTING "by limit ", HAS_IO, BY_THREAD },
	{ "functions", api_functions, SELECTING "view limit " },
	{ "function", api_function, SELECTING "view limit name " },
	{ "flame", api_flame,
	  SELECTING "view roots inverted kernel focus search resolution base base_since "
		    "base_until base_ids base_thread base_pid base_cgroup " },
	{ "heat", api_heat, SELECTING "columns ", HAS_SCHEDULING | HAS_IO },
	{ "timeline", api_timeline, " partial since until lanes columns intervals " },
};

size_t api_begin_table(struct view *view, const char *key, size_t count, int64_t limit)
{
	page_count(view->page, NULL, PHRASE("%s_count", key), count);
	return page_table(view->page, key, count, (size_t)limit);
}

int api_print(struct api_call *call, void (*rest)(void *context, FILE *out), void *context,
	      struct error *err)
{
	AUTO_FREE char *text = json_dumps(call->view.page->root, JSON_COMPACT | JSON_ENSURE_ASCII);
	if (!text)
		return error_no_memory(err);
	fwrite(text, 1, strlen(text) - 1, call->out);
	if (rest)
		rest(context, call->out);
	fputs("}\n", call->out);
	return 0;
}

int api_wait(struct source *source, const parameters *list, struct error *err)
{
	int64_t partial = 0;
	int result = parameter_count(list, "partial", 0, 1, &partial, err);
	if (result < 0 || (partial && source->state != SOURCE_BROKEN))
		return result;
	return source_complete(source, err);
}

static int call_route(const struct route *route, struct api_call *call, struct error *err)
{
	struct view *view = &call->view;
	page_duration(view->page, NULL, "start_time", view->selection->since);
	page_duration(view->page, NULL, "end_time", view->selection->until);
	page_count(view->page, NULL, "lost", view_lost(view));
	return (route->needs ? view_require(view, route->needs, "this view", err) : 0)
		       ?: route->answer(call, err);
}

int api_answer(struct source *source, const char *name, const char *query_text, FILE *out,
	       struct error *err)
{
	const struct route *route = routes;
	while (route < routes + ARRAY_SIZE(routes) && strcmp(route->name, name) != 0)
		route++;
	if (route == routes + ARRAY_SIZE(routes))
		return error_set(err, -ENOENT, "the API has no '%.40s'", name);

	AUTO(parameters_deinit) parameters list = { 0 };
	struct api_call call = { &list, .by = route->usual_by, .limit = USUAL_ROWS, .out = out };
	int result = parameters_parse(&list, query_text, route->parameters, err)
			     ?: parameter_choice(&list, "by", group_by_names, &call.by, err)
			     ?: parameter_count(&list, "limit", 0, INT32_MAX, &call.limit, err);
	result = result ?: api_wait(source, &list, err);
	result = result ?: query_parse(&call.query, source, &list, "", err);
	if (result == 0) {
		AUTO(page_deinit) struct page page = page_for_json();
		struct report_options options = REPORT_OPTIONS_DEFAULT;
		call.view = view_of(source->recording, &call.query.selection, &options, &page);
		result = call_route(route, &call, err);
		view_deinit(&call.view);
	}
	query_deinit(&call.query);
	return result;
}

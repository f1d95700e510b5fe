// The flame graph of a selection, perhaps beside a baseline.
#include <inttypes.h>
#include <string.h>

#include "client/analysis/flame.h"
#include "client/web/api.h"

#define USUAL_RESOLUTION 2000

typedef ARRAY(uint64_t) key_list;

static bool take_key(void *context, const char *word)
{
	char *end;
	uint64_t key = strtoull(word, &end, 16);
	must(ARRAY_PUSH((key_list *)context, key));
	return !*end;
}

static int add_query(const struct api_call *call, const struct query *query, struct flame *flame,
		     bool is_base, struct error *err)
{
	AUTO(pass_deinit)
	struct pass pass = pass_over(source_model(query->source), &query->selection);
	AUTO(profile_deinit) struct profile profile = { 0 };
	int result = api_scan_profile(call, query, flame->roots, &pass, &profile, err);
	if (result < 0)
		return result;
	flame_add(flame, &profile, &query->source->tree, is_base);
	page_duration(call->view.page, NULL, is_base ? "base_duration_ns" : "duration_ns",
		      pass_duration(&pass));
	if (!is_base)
		page_count(call->view.page, NULL, "samples", profile.samples);
	return 0;
}

static int add_baseline(const struct api_call *call, struct flame *flame, struct error *err)
{
	enum {
		BASE_NONE,
		BASE_RANGE,
		BASE_FILE
	};
	static const char *const names[] = { "none", "range", "file", NULL };
	int base = BASE_NONE;
	int result = parameter_choice(call->parameters, "base", names, &base, err);
	if (result < 0 || base == BASE_NONE)
		return result;
	struct source *source =
		base == BASE_FILE ? call->query.source->baseline : call->query.source;
	if (!source)
		return error_set(err, -EINVAL, "base=file needs profctl web --base FILE");
	AUTO(query_deinit) struct query query = { 0 };
	return (base == BASE_FILE ? source_complete(source, err) : 0)
		       ?: query_parse(&query, source, call->parameters, "base_", err)
		       ?: add_query(call, &query, flame, true, err);
}

// Only the labels in use are sent, under new numbers.
static void write_labels(struct page *page, const struct flame *flame, flame_boxes *boxes)
{
	static const char *const kinds[] = { "user", "kernel", "generated", "mark", "group" };
	AUTO(array_cleanup) ARRAY(uint32_t) numbers = { 0 };
	uint32_t count = 0;
	page_table(page, "labels", 0, 0);
	for (size_t i = 1; flame->labels.items && i < boxes->count; i++) {
		const struct flame_label *label = &flame->labels.items[boxes->items[i].label];
		uint32_t *number = ARRAY_AT(&numbers, boxes->items[i].label);
		if (!*number) {
			*number = ++count;
			page_row(page);
			page_text(page, NULL, "name", label->name);
			page_text(page, NULL, "file", path_short_name(label->path));
			page_text(page, NULL, "kind", kinds[label->kind]);
			page_text(page, NULL, "key", PHRASE("%" PRIx64, label->key));
		}
		boxes->items[i].label = *number - 1;
	}
	page_end(page);
}

static void print_boxes(void *context, FILE *out)
{
	const flame_boxes *boxes = context;
	ARRAY_FOREACH(boxes, box) {
		if (box == boxes->items)
			fputs(",\"boxes\":[[null,null", out);
		else
			fprintf(out, ",[%" PRIu32 ",%" PRIu32, box->parent, box->label);
		fprintf(out, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]",
			box->times.total_ns, box->self_ns, box->times.runnable_ns,
			box->times.blocked_ns, box->times.base_ns);
	}
	fputc(']', out);
}

int api_flame(struct api_call *call, struct error *err)
{
	const parameters *list = call->parameters;
	int roots = ROOTS_NONE;
	int64_t inverted = false, kernel = true, resolution = USUAL_RESOLUTION;
	AUTO(array_cleanup) key_list focus = { 0 };
	int result = parameter_choice(list, "roots", flame_roots_names, &roots, err)
			     ?: parameter_count(list, "inverted", 0, 1, &inverted, err)
			     ?: parameter_count(list, "kernel", 0, 1, &kernel, err)
			     ?: parameter_count(list, "resolution", 1, 1000000, &resolution, err)
			     ?: parameter_words(list, "focus", take_key, &focus, err);
	AUTO(flame_deinit) struct flame flame = { roots, !kernel };
	result = result ?: add_query(call, &call->query, &flame, false, err)
			?: add_baseline(call, &flame, err);
	if (result < 0)
		return result;

	const char *search = parameter_text(list, "search");
	if (search && *search)
		page_duration(call->view.page, NULL, "matching_ns",
			      flame_matching_ns(&flame, search));
	struct flame_cut cut = { inverted, focus.items, focus.count, resolution };
	AUTO(array_cleanup) flame_boxes boxes = flame_cut_out(&flame, &cut);
	write_labels(call->view.page, &flame, &boxes);
	return api_print(call, print_boxes, &boxes, err);
}

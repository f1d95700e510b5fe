#include "client/web/html.h"

#include <inttypes.h>
#include <string.h>

#include "client/web/api.h"
#include "client/web/assets.h"
#include "client/web/base64.h"
#include "client/web/why_queue.h"

// These keep the file to a few megabytes.
#define ROWS 2000
#define THREAD_LANES 200 // as in page/recording.js
#define CPU_LANES 256
#define DEVICE_LANES 32
#define COLUMNS_IN_ALL 300000
#define INTERVALS_IN_ALL 250000
#define FLAME_RESOLUTION 10000
#define THREADS_EXPLAINED 16
// Each explanation reads all switches again.
#define SWITCHES_EXPLAINED 16000000

struct html {
	struct source *source;
	FILE *out;
	char nonce[LOOPBACK_TOKEN_LENGTH + 1];
	size_t answer_count;
	time_table threads; // the busiest first
};

static void html_deinit(struct html *html)
{
	time_table_deinit(&html->threads);
}

// Inside a script element, only "<" could end the data. JSON has it only in strings.
static void print_as_data(const char *json, FILE *out)
{
	for (const char *next; (next = strchr(json, '<')); json = next + 1)
		fprintf(out, "%.*s\\u003c", (int)(next - json), json);
	fputs(json, out);
}

// `key` is the one that page/exported.js looks up. A view that the recording lacks says so there.
static int embed(struct html *html, const char *key, const char *query, struct error *err)
{
	AUTO_FREE char *name = strndup(key, strcspn(key, " "));
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *memory = name ? open_memstream(&text, &size) : NULL;
	if (!memory)
		return error_no_memory(err);
	int result = strcmp(name, "why") == 0 ? why_answer(html->source, query, memory, err)
					      : api_answer(html->source, name, query, memory, err);
	if (result == -ENODATA || result == -ESRCH)
		result = json_print(json_put(json_object(), "error", json_text(err->message)),
				    memory, err);
	if (fclose(memory) != 0)
		return error_no_memory(err);
	fprintf(html->out, "%s\"%s\":", html->answer_count++ ? "," : "{", key);
	print_as_data(text, html->out);
	return result;
}

static int rank_threads(struct html *html, struct error *err)
{
	struct source *source = html->source;
	struct query query = query_of_range(source, time_index_start(source->index),
					    time_index_end(source->index));
	AUTO(pass_deinit) struct pass pass = pass_over(source_model(source), &query.selection);
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, &pass);
	int result = query_scan(&query, &pass, err);
	html->threads = thread_times_by(&times, BY_THREAD);
	return result;
}

static uint64_t id_at(const struct html *html, size_t rank)
{
	return source_model(html->source)->threads.items[html->threads.items[rank].key].serial;
}

static int embed_timeline(struct html *html, struct error *err)
{
	const struct model *model = source_model(html->source);
	AUTO_FREE char *query = NULL;
	size_t size, lanes = 1;
	FILE *out = open_memstream(&query, &size);
	if (!out)
		return error_no_memory(err);
	fputs("lanes=total", out);
	for (size_t i = 0; i < MIN(html->threads.count, THREAD_LANES); i++, lanes++)
		fprintf(out, ",t%" PRIu64, id_at(html, i));
	for (size_t i = 0; i < MIN(model->info.cpus, CPU_LANES); i++, lanes++)
		fprintf(out, ",c%zu", i);
	for (size_t i = 1; i < MIN(model->devices.count, DEVICE_LANES); i++, lanes++)
		fprintf(out, ",d%zu", i);
	fprintf(out, "&columns=%zu&intervals=%zu", MIN(COLUMNS_IN_ALL / lanes, 8192),
		MIN(INTERVALS_IN_ALL / lanes, 50000));
	return fclose(out) != 0 ? error_no_memory(err) : embed(html, "timeline", query, err);
}

static int embed_tables(struct html *html, struct error *err)
{
	static const char *const tables[] = { "threads", "waits", "io" };
	int result = 0;
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const char *const *by = group_by_names; *by && result == 0; by++)
			result = embed(html, PHRASE("%s %s", tables[i], *by),
				       PHRASE("by=%s&limit=%d", *by, ROWS), err);
	return result;
}

static int embed_profiles(struct html *html, struct error *err)
{
	int result = 0;
	for (const char *const *view = profile_view_names; *view && result == 0; view++) {
		result = embed(html, PHRASE("functions %s", *view),
			       PHRASE("view=%s&limit=%d", *view, ROWS), err);
		for (int inverted = 0; inverted < 2 && result == 0; inverted++)
			result = embed(html, PHRASE("flame %s %d", *view, inverted),
				       PHRASE("view=%s&roots=thread&inverted=%d&resolution=%d",
					      *view, inverted, FLAME_RESOLUTION),
				       err);
	}
	return result;
}

// An explanation names whoever was waited for, so a file of some threads only has none.
static int embed_explanations(struct html *html, struct error *err)
{
	if (selection_limits_threads(&html->source->selection))
		return 0;
	uint64_t switches = 1;
	ARRAY_FOREACH(&html->threads, row)
		switches += row->blocks + row->preemptions;
	size_t count = MIN(THREADS_EXPLAINED, SWITCHES_EXPLAINED / switches);
	int result = 0;
	for (size_t i = 0; i < MIN(html->threads.count, count) && result == 0; i++)
		result = embed(html, PHRASE("why %" PRIu64, id_at(html, i)),
			       PHRASE("ids=%" PRIu64, id_at(html, i)), err);
	return result;
}

// A module in a data URL has no folder, so its imports become names in the import map.
static int print_module(const struct asset *asset, const char *separator, FILE *out,
			struct error *err)
{
	AUTO_FREE char *text = strdup(asset->text);
	if (!text)
		return error_no_memory(err);
	for (char *at = text; (at = strstr(at, "from \"./"));)
		at[strlen("from \"")] = '@';
	fprintf(out, "%s\"@/%s\":\"data:text/javascript;base64,", separator, asset->name);
	base64_print(text, strlen(text), out);
	fputc('"', out);
	return 0;
}

static int print_code(struct html *html, struct error *err)
{
	FILE *out = html->out;
	fprintf(out,
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"script-src 'nonce-%s'; style-src 'nonce-%s'; img-src data:; base-uri 'none'; "
		"form-action 'none'; require-trusted-types-for 'script'\">\n",
		html->nonce, html->nonce);
	fprintf(out, "<style nonce=\"%s\">\n%s</style>\n", html->nonce,
		asset_find("style.css")->text);
	fprintf(out, "<script type=\"importmap\" nonce=\"%s\">{\"imports\":{\n", html->nonce);
	int result = 0;
	size_t count = 0;
	for (const struct asset *asset = assets; asset->name && result == 0; asset++)
		if (strstr(asset->name, ".js"))
			result = print_module(asset, count++ ? ",\n" : "", out, err);
	fprintf(out,
		"}}</script>\n<script type=\"module\" nonce=\"%s\">import \"@/main.js\";</script>\n",
		html->nonce);
	return result;
}

int html_write(struct source *source, FILE *out, struct error *err)
{
	AUTO(html_deinit) struct html html = { source, out };
	int result = loopback_make_token(html.nonce, err) ?: rank_threads(&html, err);
	if (result < 0)
		return result;
	// The page's last lines in its head load the style and the code.
	const char *page = asset_find("index.html")->text;
	fwrite(page, 1, (size_t)(strstr(page, "<link rel=\"stylesheet\"") - page), out);
	result = print_code(&html, err);
	fputs("<script type=\"application/json\" id=\"answers\">", out);
	result = result ?: embed(&html, "info", "", err) ?: embed_timeline(&html, err);
	result = result ?: embed(&html, "heat", "columns=160", err) ?: embed_tables(&html, err);
	result = result ?: embed_profiles(&html, err) ?: embed_explanations(&html, err);
	fprintf(out, "}</script>\n%s", strstr(page, "</head>"));
	return result;
}

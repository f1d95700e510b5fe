#include "client/report/page.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "client/analysis/keyed.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

struct page page_for_text(FILE *out)
{
	return (struct page){ .out = out };
}

struct page page_for_json(void)
{
	struct page page = { .root = json_object() };
	page.levels[0].object = page.root;
	return page;
}

void page_deinit(struct page *page)
{
	json_decref(page->root);
	table_deinit(&page->table);
}

void page_json(struct page *page, const char *key, json_t *value)
{
	if (page->out || !key)
		json_decref(value);
	else
		must(json_object_set_new(page->levels[page->depth].object, key, value));
}

size_t page_table(struct page *page, const char *key, size_t count, size_t limit)
{
	size_t shown = limit && count > limit ? limit : count;
	json_t *list = page->out ? NULL : json_array();
	page_json(page, key, list);
	page->levels[++page->depth] = (struct page_level){ .list = list, .hidden = count - shown };
	return shown;
}

void page_object(struct page *page, const char *key)
{
	json_t *object = page->out ? NULL : json_object();
	page_json(page, key, object);
	page->levels[page->depth + 1] =
		(struct page_level){ .object = object, .rows = page->levels[page->depth].rows };
	page->depth++;
}

void page_row(struct page *page)
{
	struct page_level *level = &page->levels[page->depth];
	level->rows++;
	if (!page->out)
		must(json_array_append_new(level->list, level->object = json_object()));
}

static void begin_output(struct page *page)
{
	if (page->begun && page->owes_gap)
		fputc('\n', page->out);
	page->begun = true;
	page->owes_gap = false;
}

void page_end(struct page *page)
{
	const struct page_level *level = &page->levels[page->depth--];
	if (page->table.columns.count && page->table_depth > page->depth) {
		begin_output(page);
		page->table.indent = page->indent;
		page->table.max_width = TERMINAL_COLUMNS;
		must(table_print(&page->table, page->out, &(struct error){ "" }));
		table_deinit(&page->table);
	}
	if (level->hidden && !page->omits_hidden)
		page_line(page, "(%s more; --limit 0 shows all)", COUNT(level->hidden));
}

static void add_cell(struct page *page, const char *heading, bool right_aligned, const char *text)
{
	if (!page->out || !heading)
		return;
	if (!page->table.columns.count)
		page->table_depth = page->depth;
	if (page->levels[page->depth].rows == 1)
		table_column(&page->table, heading, right_aligned);
	table_text(&page->table, text);
}

void page_text(struct page *page, const char *heading, const char *key, const char *text)
{
	add_cell(page, heading, false, text ?: "");
	page_json(page, key, json_text(text));
}

void page_number(struct page *page, const char *heading, const char *key, int64_t number,
		 const char *text)
{
	add_cell(page, heading, true, text);
	page_json(page, key, json_integer(number));
}

void page_chart(struct page *page, const char *axis, const char *chart)
{
	int padding = (int)terminal_width(chart) - (int)terminal_width(axis);
	char heading[128];
	snprintf(heading, sizeof(heading), "%s%*s", axis, MAX(padding, 0), "");
	add_cell(page, heading, true, chart);
}

void page_count(struct page *page, const char *heading, const char *key, uint64_t count)
{
	page_number(page, heading, key, (int64_t)count, COUNT(count));
}

void page_duration(struct page *page, const char *heading, const char *key, int64_t ns)
{
	page_number(page, heading, key, ns, DURATION(ns));
}

void page_bytes(struct page *page, const char *heading, const char *key, uint64_t bytes)
{
	page_number(page, heading, key, (int64_t)bytes, BYTES(bytes));
}

void page_share(struct page *page, const char *heading, const char *key, int64_t part,
		int64_t whole)
{
	page_number(page, heading, key, part, PERCENT(part, whole));
}

void page_unknown(struct page *page, const char *heading, const char *key)
{
	add_cell(page, heading, true, "-");
	page_json(page, key, json_null());
}

void page_id(struct page *page, const char *heading, const char *key, int64_t id)
{
	char digits[24];
	snprintf(digits, sizeof(digits), "%" PRId64, id);
	if (id)
		page_number(page, heading, key, id, digits);
	else
		page_unknown(page, heading, key);
}

void page_real(struct page *page, const char *heading, const char *key, double number)
{
	char digits[32];
	snprintf(digits, sizeof(digits), "%.2f", number);
	add_cell(page, heading, true, digits);
	page_json(page, key, json_real(number) ?: json_null());
}

void page_flag(struct page *page, const char *key, bool flag)
{
	page_json(page, key, json_boolean(flag));
}

// Returns how much of the text goes on this line: up to a space, if it is too long and has one.
static size_t line_length(const char *text, size_t columns)
{
	size_t fits = terminal_fit(text, columns), indent = strspn(text, " ");
	size_t length = fits;
	while (length > indent && text[length] && text[length] != ' ')
		length--;
	return length > indent ? length : fits + strcspn(text + fits, " ");
}

void page_line(struct page *page, const char *format, ...)
{
	if (!page->out)
		return;
	char *raw;
	va_list arguments;
	va_start(arguments, format);
	must(vasprintf(&raw, format, arguments));
	va_end(arguments);
	AUTO_FREE char *clean = text_clean_copy(raw, TEXT_PRINTABLE);
	free(raw);
	if (!clean)
		exit_out_of_memory();

	begin_output(page);
	size_t indent = page->indent,
	       hanging = MIN(indent + strspn(clean, " ") + 2, TERMINAL_COLUMNS / 2);
	for (const char *rest = clean; *rest; indent = hanging) {
		size_t length = line_length(rest, TERMINAL_COLUMNS - indent);
		size_t shown = length;
		while (shown && rest[shown - 1] == ' ')
			shown--;
		fprintf(page->out, "%*s%.*s\n", (int)indent, "", (int)shown, rest);
		rest += length + strspn(rest + length, " ");
	}
}

void page_gap(struct page *page)
{
	page->owes_gap = true;
}

void page_next(struct page *page, const char *const *words)
{
	if (!page->out)
		return;
	begin_output(page);
	fputs(page->has_next ? "      profctl" : "Next: profctl", page->out);
	page->has_next = true;
	for (; *words; words++) {
		fputc(' ', page->out);
		terminal_shell_word(page->out, *words);
	}
	fputc('\n', page->out);
}

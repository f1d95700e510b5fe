#include "client/text/table.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "client/text/terminal.h"

#define GAP 2
#define NARROWEST_CUT_COLUMN 16

void table_deinit(struct table *table)
{
	for (size_t i = 0; i < table->cells.count; i++)
		free(table->cells.items[i]);
	free(table->cells.items);
	free(table->columns.items);
	*table = (struct table){ 0 };
}

void table_text(struct table *table, const char *text)
{
	char *cell = text_clean_copy(text, TEXT_PRINTABLE);
	if (!cell || ARRAY_PUSH(&table->cells, cell) < 0) {
		free(cell);
		table->out_of_memory = true;
	}
}

void table_cell(struct table *table, const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0) {
		table->out_of_memory = true;
		return;
	}
	table_text(table, text);
	free(text);
}

void table_column(struct table *table, const char *heading, bool right_aligned)
{
	if (ARRAY_PUSH(&table->columns, (struct table_column){ right_aligned }) < 0)
		table->out_of_memory = true;
	table_text(table, heading);
	if (table->out_of_memory)
		return;
	// The first row may have begun.
	char **place = &table->cells.items[table->columns.count - 1];
	char *cell = table->cells.items[table->cells.count - 1];
	memmove(place + 1, place, (table->cells.count - table->columns.count) * sizeof(*place));
	*place = cell;
}

void table_columns(struct table *table, const char *headings)
{
	while (*headings) {
		char heading[128];
		size_t length = strcspn(headings, "|");
		snprintf(heading, sizeof(heading), "%.*s", (int)length - 1, headings + 1);
		table_column(table, heading, *headings == '>');
		headings += length + (headings[length] == '|');
	}
}

// Leaves the rest of the last row empty.
static void end_row(struct table *table)
{
	while (!table->out_of_memory && table->cells.count % table->columns.count)
		table_text(table, "");
}

static struct table_column *widest_cuttable_column(struct table *table)
{
	struct table_column *widest = NULL;
	for (size_t i = 0; i < table->columns.count; i++) {
		struct table_column *column = &table->columns.items[i];
		if (!column->right_aligned &&
		    column->width > (widest ? widest->width : NARROWEST_CUT_COLUMN))
			widest = column;
	}
	return widest;
}

static void choose_widths(struct table *table)
{
	size_t total = table->indent + GAP * (table->columns.count - 1);
	for (size_t i = 0; i < table->columns.count; i++) {
		size_t width = 0;
		for (size_t at = i; at < table->cells.count; at += table->columns.count) {
			size_t cell_width = terminal_width(table->cells.items[at]);
			width = MAX(width, cell_width);
		}
		table->columns.items[i].width = width;
		total += width;
	}
	for (; table->max_width && total > table->max_width; total--) {
		struct table_column *widest = widest_cuttable_column(table);
		if (!widest)
			break;
		widest->width--;
	}
}

// Spaces are owed until text follows them, so that no line ends in any.
static void print_row(const struct table *table, char *const *cells, FILE *out)
{
	size_t owed = table->indent;
	for (size_t i = 0; i < table->columns.count; i++) {
		const struct table_column *column = &table->columns.items[i];
		size_t width = terminal_width(cells[i]);
		bool cut = width > column->width;
		size_t size = cut ? terminal_fit(cells[i], column->width - 1) : strlen(cells[i]);
		size_t padding = column->width - width;
		if (cut) // A wide character that straddles the cut leaves a column free.
			padding = size == terminal_fit(cells[i], column->width - 2);

		owed += column->right_aligned ? padding : 0;
		if (size) {
			fprintf(out, "%*s%.*s%s", (int)owed, "", (int)size, cells[i],
				cut ? "…" : "");
			owed = 0;
		}
		owed += GAP + (column->right_aligned ? 0 : padding);
	}
	fputc('\n', out);
}

int table_print(struct table *table, FILE *out, struct error *err)
{
	if (!table->columns.count && !table->out_of_memory)
		return 0;
	end_row(table);
	if (table->out_of_memory)
		return error_no_memory(err);
	choose_widths(table);

	size_t first = table->columns.count;
	for (size_t i = 0; i < table->columns.count; i++) {
		if (*table->cells.items[i])
			first = 0;
	}
	for (size_t at = first; at < table->cells.count; at += table->columns.count)
		print_row(table, table->cells.items + at, out);
	return 0;
}

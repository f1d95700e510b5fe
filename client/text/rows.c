#include "client/text/rows.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "client/text/json.h"

void rows_deinit(struct rows *rows)
{
	table_deinit(&rows->table);
}

// Returns the value's text, which for a number lies in `digits`.
static const char *value_text(const struct value *value, char digits[static 32])
{
	switch (value->type) {
	case VALUE_INTEGER:
		snprintf(digits, 32, "%" PRId64, value->integer);
		return digits;
	case VALUE_REAL:
		snprintf(digits, 32, "%.15g", value->real);
		return digits;
	case VALUE_TEXT:
		return value->text ? value->text : "";
	default:
		return "";
	}
}

static json_t *value_json(const struct value *value)
{
	switch (value->type) {
	case VALUE_INTEGER:
		return json_integer(value->integer);
	case VALUE_REAL:
		return isfinite(value->real) ? json_real(value->real) : json_null();
	case VALUE_TEXT:
		return json_text(value->text);
	default:
		return json_null();
	}
}

static int add_json(struct rows *rows, const struct value *values, struct error *err)
{
	json_t *object = json_object();
	for (size_t i = 0; i < rows->column_count; i++) {
		AUTO(json_cleanup) json_t *name = json_text(rows->names[i]);
		object = json_put(object, json_string_value(name), value_json(&values[i]));
	}
	if (rows->format == ROWS_JSON_LINES)
		return json_print_line(object, rows->out, err);
	fputs(rows->row_count ? ",\n " : "[", rows->out);
	return json_print(object, rows->out, err);
}

static int write_csv_text(FILE *out, const char *text, struct error *err)
{
	AUTO_FREE char *clean = text_clean_copy(text, TEXT_PRINTABLE);
	if (!clean)
		return error_no_memory(err);
	char first = clean[strspn(clean, " ")];
	const char *quote = strpbrk(clean, ",;\"") ? "\"" : "";
	fprintf(out, "%s%s", quote, first && strchr("=+-@", first) ? "'" : "");
	for (const char *next = clean; *next; next++) {
		if (*next == '"')
			fputc('"', out);
		fputc(*next, out);
	}
	fputs(quote, out);
	return 0;
}

// Writes the headings if `values` is NULL.
static int write_csv_line(struct rows *rows, const struct value *values, struct error *err)
{
	for (size_t i = 0; i < rows->column_count; i++) {
		char digits[32];
		const char *text = values ? value_text(&values[i], digits) : rows->names[i];
		int result = 0;
		if (text == digits)
			fputs(digits, rows->out);
		else
			result = write_csv_text(rows->out, text, err);
		if (result < 0)
			return result;
		fputc(i + 1 < rows->column_count ? ',' : '\n', rows->out);
	}
	return 0;
}

static int write_headings(struct rows *rows, struct error *err)
{
	for (size_t i = 0; rows->format == ROWS_TABLE && i < rows->column_count; i++)
		table_column(&rows->table, rows->names[i], false);
	return rows->format == ROWS_CSV ? write_csv_line(rows, NULL, err) : 0;
}

static int add_to_table(struct rows *rows, const struct value *values, struct error *err)
{
	if (rows->table.out_of_memory)
		return error_no_memory(err);
	for (size_t i = 0; i < rows->column_count; i++) {
		char digits[32];
		const char *text = value_text(&values[i], digits);
		if (text == digits)
			rows->table.columns.items[i].right_aligned = true;
		table_text(&rows->table, text);
	}
	return 0;
}

int rows_add(struct rows *rows, const struct value *values, struct error *err)
{
	int result = rows->row_count ? 0 : write_headings(rows, err);
	if (result < 0)
		return result;
	if (rows->format == ROWS_TABLE)
		result = add_to_table(rows, values, err);
	else if (rows->format == ROWS_CSV)
		result = write_csv_line(rows, values, err);
	else
		result = add_json(rows, values, err);
	rows->row_count++;
	return ferror(rows->out) ? error_errno(err, "cannot write the output") : result;
}

int rows_finish(struct rows *rows, struct error *err)
{
	int result = rows->row_count ? 0 : write_headings(rows, err);
	if (result == 0)
		result = table_print(&rows->table, rows->out, err);
	if (rows->format == ROWS_JSON)
		fputs(rows->row_count ? "]\n" : "[]\n", rows->out);
	if (fflush(rows->out) != 0 || ferror(rows->out))
		return error_errno(err, "cannot write the output");
	return result;
}

// Writes rows of typed values as a table, JSON or CSV. All but the table are streamed.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "client/text/table.h"

enum rows_format {
	ROWS_TABLE,
	ROWS_JSON, // one array of objects
	ROWS_JSON_LINES, // one object a line
	ROWS_CSV, // text that a spreadsheet would run as a formula gets a ' in front
};

struct value {
	enum {
		VALUE_NULL,
		VALUE_INTEGER,
		VALUE_REAL,
		VALUE_TEXT
	} type;
	union {
		int64_t integer;
		double real;
		const char *text;
	};
};

#define NULL_VALUE ((struct value){ .type = VALUE_NULL })
#define INTEGER_VALUE(number) ((struct value){ .type = VALUE_INTEGER, .integer = (number) })
#define REAL_VALUE(number) ((struct value){ .type = VALUE_REAL, .real = (number) })
#define TEXT_VALUE(string) ((struct value){ .type = VALUE_TEXT, .text = (string) })

// The caller sets the first four members, and zeroes the rest.
struct rows {
	FILE *out;
	enum rows_format format;
	const char *const *names; // of the columns; borrowed
	size_t column_count;

	uint64_t row_count;
	struct table table;
};

void rows_deinit(struct rows *rows);
int rows_add(struct rows *rows, const struct value *values, struct error *err);

// Writes what remains, and flushes.
int rows_finish(struct rows *rows, struct error *err);

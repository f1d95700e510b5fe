// A table whose columns line up on a terminal, whatever its cells hold.
//
//	AUTO(table_deinit) struct table table = { .indent = 2 };
//	table_columns(&table, "<COMMAND|>RUNS|>CPU");
//	table_cell(&table, "%s", name);
//	...
//	return table_print(&table, out, err);
//
// Running out of memory is remembered, and reported by table_print().
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"

struct table_column {
	bool right_aligned;
	size_t width;
};

struct table {
	size_t indent;
	size_t max_width; // If not 0, the widest left-aligned columns are cut until a row fits.

	ARRAY(struct table_column) columns;
	ARRAY(char *) cells; // the headings, then row after row
	bool out_of_memory;
};

void table_deinit(struct table *table);

// A column comes before its first cell. When every heading is empty, no line is printed for them.
void table_column(struct table *table, const char *heading, bool right_aligned);

// Adds several: each heading follows `<` (left-aligned) or `>`, and `|` separates them.
void table_columns(struct table *table, const char *headings);

// Adds the next cell, and begins a new row after the last column.
void table_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void table_text(struct table *table, const char *text);

int table_print(struct table *table, FILE *out, struct error *err);

// Prints the Firefox Profiler's tables, each an object of columns. They are too long to build as
// JSON values.
#pragma once

#include "base/clock.h"
#include "client/analysis/keyed.h"
#include "client/text/json.h"

#define NONE (-1)

// There are several for each sample, and fprintf() would take most of the time.
static inline void put_digits(FILE *out, uint64_t number, int at_least)
{
	char digits[20];
	int count = 0;
	for (; number || count < at_least; number /= 10)
		digits[count++] = (char)('0' + number % 10);
	while (count)
		putc_unlocked(digits[--count], out);
}

static inline void put_number(FILE *out, int64_t number)
{
	if (number < 0)
		putc_unlocked('-', out);
	put_digits(out, number < 0 ? -(uint64_t)number : (uint64_t)number, 1);
}

static inline void put_number_or_null(FILE *out, int64_t number)
{
	if (number == NONE)
		fputs("null", out);
	else
		put_number(out, number);
}

static inline void put_ms(FILE *out, int64_t ns)
{
	ns = MAX(ns, 0);
	put_number(out, ns / NS_PER_MS);
	putc_unlocked('.', out);
	put_digits(out, (uint64_t)(ns % NS_PER_MS), 6);
}

static inline void put_text(FILE *out, const char *text)
{
	must(json_print(json_text(text), out, &(struct error){ "" }));
}

// Prints `,"name":[...]`, running the statement in the last argument for each row of an ARRAY.
#define COLUMN(out, name, array, row, ...)               \
	do {                                             \
		fputs(",\"" name "\":[", out);           \
		ARRAY_FOREACH(array, row) {              \
			if ((row) != (array)->items)     \
				putc_unlocked(',', out); \
			__VA_ARGS__;                     \
		}                                        \
		putc_unlocked(']', out);                 \
	} while (0)

static inline void put_constant_column(FILE *out, const char *name, size_t count, const char *value)
{
	fprintf(out, ",\"%s\":[", name);
	for (size_t i = 0; i < count; i++) {
		if (i)
			putc_unlocked(',', out);
		fputs(value, out);
	}
	putc_unlocked(']', out);
}

static inline void begin_table(FILE *out, const char *name, size_t count)
{
	fprintf(out, "\"%s\":{\"length\":%zu", name, count);
}

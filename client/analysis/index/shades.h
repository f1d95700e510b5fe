// Spreads time over equal columns, apart for each colour of a timeline.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

// On a CPU, OUTSIDE is whatever runs outside the selection. A device has only IO.
enum shade {
	SHADE_RUNNING,
	SHADE_RUNNABLE,
	SHADE_IO,
	SHADE_BLOCKED,
	SHADE_OUTSIDE = SHADE_BLOCKED,
	SHADE_COUNT,
};

// The mean number of threads in each shade.
typedef float shades __attribute__((vector_size(SHADE_COUNT * sizeof(float)), aligned(4)));

struct column_scale {
	int64_t since, until;
	size_t count;
	double per_ns;
};

// Where a time lies, in columns.
struct column_span {
	double start, end;
};

static inline struct column_scale column_scale_of(int64_t since, int64_t until, size_t count)
{
	until = MAX(until, since + 1);
	return (struct column_scale){ since, until, count,
				      (double)count / (double)(until - since) };
}

static inline double column_at(const struct column_scale *scale, int64_t time)
{
	return (double)(CLAMP(time, scale->since, scale->until) - scale->since) * scale->per_ns;
}

static inline struct column_span column_span_of(const struct column_scale *scale, int64_t start,
						int64_t end)
{
	return (struct column_span){ column_at(scale, start), column_at(scale, end) };
}

static inline shades shade_unit(enum shade shade)
{
	static const shades units[] = {
		{ 1, 0, 0, 0 }, { 0, 1, 0, 0 }, { 0, 0, 1, 0 }, { 0, 0, 0, 1 }
	};
	return units[shade];
}

// `columns` has one more than the scale, which takes what rounding leaves at the end.
static inline void shades_add(shades *columns, struct column_span span, shades level)
{
	int first = (int)span.start, last = (int)span.end;
	if (LIKELY(first == last)) {
		columns[first] += level * (float)(span.end - span.start);
		return;
	}
	columns[first] += level * (float)(first + 1 - span.start);
	for (int column = first + 1; column < last; column++)
		columns[column] += level;
	columns[last] += level * (float)(span.end - last);
}

// From 0 to 255. Only nothing is 0, so that the briefest activity shows.
static inline uint8_t share_byte(float share)
{
	return share <= 0 ? 0 : (uint8_t)CLAMP(share * UINT8_MAX + 0.5F, 1, UINT8_MAX);
}

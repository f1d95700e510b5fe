#include "client/text/chart.h"

#include <math.h>
#include <string.h>

#include "base/macros.h"
#include "client/text/units.h"

#define LEVELS 8

static struct chart_line draw(const double *values, double low, double high, long lowest_level)
{
	static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	struct chart_line line = { 0 };
	char *out = line.text;
	for (size_t i = 0; i < CHART_COLUMNS; i++) {
		long level = high > low ? lround((values[i] - low) / (high - low) * LEVELS) : 0;
		out = stpcpy(out, blocks[CLAMP(level, lowest_level, LEVELS)]);
	}
	return line;
}

struct chart_line chart_band(const double values[CHART_COLUMNS], double low, double high)
{
	return draw(values, low, high, 0);
}

struct chart_line chart_sparkline(const double values[CHART_COLUMNS], double high)
{
	return draw(values, 0, high, 1);
}

struct chart_line chart_axis(int64_t first_ns, int64_t last_ns)
{
	enum {
		STEPS = 4
	};
	int64_t step_ns = (last_ns - first_ns) / STEPS;
	struct chart_line line = { 0 };
	size_t length = 0;
	for (size_t i = 0; i <= STEPS; i++) {
		struct unit_text label = units_offset(first_ns + (int64_t)i * step_ns, step_ns / 5);
		size_t size = strlen(label.text);
		// The last label ends with the chart; the others begin at their column.
		size_t column = i < STEPS ? i * CHART_COLUMNS / STEPS : CHART_COLUMNS - size;
		if (i > 0 &&
		    (column <= length || (i < STEPS && column + 2 * size >= CHART_COLUMNS)))
			continue;
		memset(line.text + length, ' ', column - length);
		memcpy(line.text + column, label.text, size + 1);
		length = column + size;
	}
	return line;
}

struct chart_line chart_bar(double value, double high, size_t columns)
{
	struct chart_line line = { 0 };
	double length = value > 0 ? (double)MIN(columns, CHART_COLUMNS) * MIN(value / high, 1) : 0;
	char *out = line.text;
	for (long i = lround(length); i > 0; i--)
		out = stpcpy(out, "█");
	if (value > 0 && out == line.text)
		stpcpy(out, "▏");
	return line;
}

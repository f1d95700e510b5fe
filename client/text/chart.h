// Small charts of a figure over time, one character for each slice of it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CHART_COLUMNS 40

struct chart_line {
	char text[4 * CHART_COLUMNS + 16];
};

// Draws the part of each value that lies between `low` and `high`: one row of a taller chart.
struct chart_line chart_band(const double values[CHART_COLUMNS], double low, double high);

// Draws values from 0 to `high` in one row, with a base line.
struct chart_line chart_sparkline(const double values[CHART_COLUMNS], double high);

// Labels the columns with times since the start of the recording.
struct chart_line chart_axis(int64_t first_ns, int64_t last_ns);

// A horizontal bar, CHART_COLUMNS long at most.
struct chart_line chart_bar(double value, double high, size_t columns);

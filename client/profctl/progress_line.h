// One line of progress on stderr, if that is a terminal and we are in its foreground.
#pragma once

#include <stdbool.h>

// The caller sets the first member, and zeroes the rest.
struct progress_line {
	// A command writes to the terminal too, so the line takes the last row for itself.
	bool shares_terminal;
	bool shown;
	unsigned reserved_row; // or 0
};

void progress_line_show(struct progress_line *line, const char *text);
void progress_line_clear(struct progress_line *line);

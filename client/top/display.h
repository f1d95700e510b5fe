// The screen of `profctl top`, and its keys. A process has one at a time.
#pragma once

#include "base/error.h"
#include "client/top/board.h"

// The caller sets the first two members.
struct display {
	const struct top_period *period;
	struct board_choices choices;

	struct board board;
	uint64_t selected_key; // 0 while the first row is selected, whichever that is
	size_t selected, first_shown;
	bool paused, typing, helping, enlarged, wants_to_quit;
	bool is_live;
	void *terminal; // a SCREEN
};

// Takes over the terminal on stdin and stdout.
int display_open(struct display *display, struct error *err);
void display_close(struct display *display); // Also after a failure, and twice.

// Call it whenever the period has been replaced.
void display_update(struct display *display);

// Acts on the keys typed so far, waiting up to `timeout_ms` for the first.
void display_take_keys(struct display *display, int timeout_ms);

// These are shared between display.c and drawing.c.
void display_draw(struct display *display);
size_t display_page_rows(const struct display *display);

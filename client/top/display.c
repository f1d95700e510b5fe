#include "client/top/display.h"

#include <curses.h>
#include <poll.h>
#include <string.h>

#define KEY_ESCAPE 27
#define ESCAPE_DELAY_MS 25

int display_open(struct display *display, struct error *err)
{
	const char *type = getenv("TERM") ?: "";
	display->terminal = newterm(NULL, stdout, stdin);
	if (!display->terminal || !tigetstr("cup")) {
		display_close(display);
		return error_set(err, -ENOTSUP,
				 "cannot draw on a terminal of the type '%s'\n"
				 "  try TERM=xterm-256color, or use profctl stat",
				 type);
	}
	cbreak();
	noecho();
	keypad(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	if (has_colors() && !*(getenv("NO_COLOR") ?: "") && start_color() == OK &&
	    use_default_colors() == OK) {
		for (short color = COLOR_RED; color <= COLOR_CYAN; color++)
			init_pair(color, color, -1);
	}
	display_update(display);
	return 0;
}

void display_close(struct display *display)
{
	if (display->terminal) {
		endwin();
		delscreen(TAKE_PTR(display->terminal));
	}
	board_deinit(&display->board);
	display->board = (struct board){ 0 };
}

// The selection stays with its row. Once that is gone, it stays in its place.
static void rebuild(struct display *display)
{
	board_deinit(&display->board);
	display->board = board_of(display->period, &display->choices);
	size_t count = display->board.rows.count;
	display->selected = display->selected_key && count ? MIN(display->selected, count - 1) : 0;
	for (size_t i = 0; i < count; i++) {
		if (display->board.rows.items[i].key == display->selected_key)
			display->selected = i;
	}
}

void display_update(struct display *display)
{
	rebuild(display);
	display_draw(display);
}

static void move_selection(struct display *display, int64_t rows)
{
	int64_t count = (int64_t)display->board.rows.count;
	if (!count)
		return;
	display->selected = (size_t)CLAMP((int64_t)display->selected + rows, 0, count - 1);
	display->selected_key = display->board.rows.items[display->selected].key;
}

static void type_filter(struct display *display, int key)
{
	char *filter = display->choices.filter;
	size_t length = strlen(filter);
	if (key == KEY_BACKSPACE || key == '\b' || key == 0x7f) {
		while (length && (filter[--length] & 0xc0) == 0x80)
			continue;
	} else if (key >= ' ' && key <= 0xff && length + 1 < sizeof(display->choices.filter)) {
		filter[length++] = (char)key;
	}
	filter[key == KEY_ESCAPE ? 0 : length] = '\0';
	display->typing = key != KEY_ESCAPE && key != '\n' && key != KEY_DOWN && key != KEY_UP;
}

// Returns whether the key chooses other rows, or another order.
static bool choose(struct display *display, int key)
{
	static const char group_keys[] = "tpcg"; // in the order of enum group_by
	struct board_choices *choices = &display->choices;
	const char *group = key > 0 && key <= 'z' ? strchr(group_keys, key) : NULL;
	if (display->typing)
		type_filter(display, key);
	else if (group)
		choices->by = (enum group_by)(group - group_keys);
	else if (key == KEY_RIGHT || key == '>' || key == 'l')
		choices->order = (choices->order + 1) % MEASURE_COUNT;
	else if (key == KEY_LEFT || key == '<' || key == 'h')
		choices->order = (choices->order + MEASURE_COUNT - 1) % MEASURE_COUNT;
	else if (key == KEY_ESCAPE)
		*choices->filter = '\0';
	else
		return false;
	return true;
}

static void take_key(struct display *display, int key)
{
	int64_t page = (int64_t)display_page_rows(display);
	if (key == KEY_RESIZE || (TAKE(display->helping, false) && key != 'q'))
		return;
	if (choose(display, key)) {
		display->selected_key = 0;
		rebuild(display);
	} else if (key == KEY_DOWN || key == 'j' || key == KEY_UP || key == 'k') {
		move_selection(display, key == KEY_DOWN || key == 'j' ? 1 : -1);
	} else if (key == KEY_NPAGE || key == KEY_PPAGE) {
		move_selection(display, key == KEY_NPAGE ? page : -page);
	} else if (key == KEY_END || key == KEY_HOME) {
		move_selection(display, key == KEY_END ? INT32_MAX : INT32_MIN);
	} else {
		display->typing = key == '/';
		display->helping = key == '?';
		display->enlarged ^= key == '\n' || key == '\t';
		display->paused ^= key == ' ' && display->is_live;
		display->wants_to_quit |= key == 'q' || key == 'Q';
		clearok(curscr, key == ('L' & 0x1f));
	}
}

void display_take_keys(struct display *display, int timeout_ms)
{
	bool changed = false;
	timeout(timeout_ms);
	for (int key; (key = getch()) != ERR; changed = true) {
		take_key(display, key);
		timeout(0);
	}
	if (changed)
		display_draw(display);
	struct pollfd keyboard = { STDIN_FILENO, POLLIN };
	if (poll(&keyboard, 1, 0) > 0 && (keyboard.revents & (POLLHUP | POLLERR)))
		display->wants_to_quit = true;
}

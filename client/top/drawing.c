// Lays out the screen: a summary, the rows, the selected row's details, and the keys.
#include <curses.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "client/report/phrases.h"
#include "client/text/chart.h"
#include "client/text/terminal.h"
#include "client/text/units.h"
#include "client/top/details.h"
#include "client/top/display.h"

#define HEADER_LINES 4 // with the headings of the rows
#define LINES_FOR_DETAILS 16
#define ID_COLUMNS 8
#define NAME_COLUMNS 21 // a thread's name, and " ended"
#define HOTTEST_COLUMNS 20
#define BAR_COLUMNS 16
#define SLOW_DELAY_NS (20 * NS_PER_MS)

// In the order of enum measure.
static const struct column {
	const char *heading;
	int width;
	uint32_t needs;
} columns[MEASURE_COUNT] = {
	{ "CPU", 8, HAS_SAMPLES | HAS_SCHEDULING }, { "RUNNABLE", 10, HAS_SCHEDULING },
	{ "MAX DELAY", 11, HAS_SCHEDULING },	    { "BLOCKED", 9, HAS_SCHEDULING },
	{ "IO WAIT", 9, HAS_SCHEDULING },	    { "IO/S", 9, HAS_IO },
	{ "SWITCH/S", 10, HAS_SCHEDULING },
};

static const char *const help[] = {
	"Up, Down, PgUp, PgDn  select a row; the selection then stays with it",
	"Left, Right           sort by another column",
	"t  p  c  g            a row for each thread, process, command or cgroup",
	"/                     show only rows with this text in their name, or this id",
	"Esc                   show all rows, and select whichever is first",
	"Enter                 give the details more room, or less",
	"Space                 pause, or go on",
	"q                     quit",
	"",
	"CPU, RUNNABLE   time on a CPU and waiting for one; 100% is one thread throughout",
	"MAX DELAY       the longest wait for a CPU",
	"BLOCKED         time waiting for anything else; IO WAIT is the part for storage",
	"IO/S            bytes moved by block requests",
	"name x12        12 of that name that ended in the period; one alone says 'ended'",
};

// Writes at the cursor, and never past the edge. With a `width`, it fills just that many columns;
// below zero, from the right.
static void put(attr_t style, int width, const char *text)
{
	int left = COLS - getcurx(stdscr) - 1;
	int room = width ? MIN(abs(width), left) : left;
	if (room <= 0)
		return;
	struct phrase cut = phrase_cut(text, (size_t)room);
	int padding = width ? room - (int)terminal_width(cut.text) : 0;
	attrset(style);
	printw("%*s%s%*s", width < 0 ? padding : 0, "", cut.text, width > 0 ? padding : 0, "");
}

static void fill_line(attr_t style)
{
	attrset(A_NORMAL);
	hline(' ' | style, COLS);
}

static double per_second(const struct top_period *period, int64_t amount)
{
	return (double)amount * NS_PER_S / (double)MAX(period->end - period->start, 1);
}

static struct phrase value_text(const struct top_period *period, enum measure measure,
				int64_t value)
{
	double rate = per_second(period, value), percent = rate / NS_PER_S * 100;
	if (!value)
		return phrase_printf("·");
	if (measure == MEASURE_DELAY)
		return phrase_printf("%s", DURATION(value));
	if (measure == MEASURE_IO_BYTES)
		return phrase_printf("%s", BYTES((uint64_t)ceil(rate)));
	if (measure == MEASURE_SWITCHES)
		return phrase_printf("%s", COUNT((uint64_t)MAX(round(rate), 1)));
	return percent < 0.05 ? phrase_printf("<0.1%%")
			      : phrase_printf("%.*f%%", percent < 999, percent);
}

static void draw_title(const struct display *display)
{
	const struct top_period *period = display->period;
	const struct model *model = period->pass.model;
	move(0, 0);
	put(A_BOLD, 0, units_clock(model_wall_time(model, period->end)).text);
	if (display->paused)
		put(A_BOLD | COLOR_PAIR(COLOR_YELLOW), 0, "  PAUSED");
	if (display->board.lost)
		put(A_BOLD | COLOR_PAIR(COLOR_RED), 0,
		    PHRASE("  %s events lost", COUNT(display->board.lost)));
	put(A_NORMAL, 0,
	    PHRASE("  %s, %s%s", model->info.scope, display->is_live ? "the last " : "",
		   DURATION(period->end - period->start)));
}

static void put_figure(const char *figure, const char *words)
{
	if (getcurx(stdscr) + (int)(terminal_width(figure) + strlen(words)) + 4 >= COLS)
		return;
	put(A_BOLD, 0, PHRASE("%s%s ", getcurx(stdscr) ? "  " : "", figure));
	put(A_NORMAL, 0, words);
}

static void draw_totals(const struct display *display)
{
	const struct top_period *period = display->period;
	const struct model *model = period->pass.model;
	const int64_t *totals = display->board.totals;
	double busy = per_second(period, totals[MEASURE_CPU]) / NS_PER_S;
	uint32_t cpus = model->info.online_cpus;
	move(1, 0);
	if (COLS >= 100) {
		put(COLOR_PAIR(COLOR_GREEN), 0, chart_bar(busy, cpus, BAR_COLUMNS).text);
		while (getcurx(stdscr) < BAR_COLUMNS)
			put(A_DIM, 0, "░");
	}
	if (model_has(model, columns[MEASURE_CPU].needs))
		put_figure(PHRASE("%.2f", busy), PHRASE("of %u CPU%s", cpus, PLURAL(cpus)));
	if (model_has(model, HAS_SCHEDULING))
		put_figure(PHRASE("%.2f", per_second(period, totals[MEASURE_RUNNABLE]) / NS_PER_S),
			   "runnable");
	put_figure(COUNT(display->board.processes_started),
		   display->board.processes_started == 1 ? "new process" : "new processes");
	if (model_has(model, HAS_IO))
		put_figure(PHRASE("%s/s",
				  BYTES((uint64_t)per_second(period, totals[MEASURE_IO_BYTES]))),
			   "IO");
	if (model_has(model, HAS_SCHEDULING))
		put_figure(COUNT((uint64_t)per_second(period, totals[MEASURE_SWITCHES])),
			   "switches/s");
}

struct layout {
	int name_width;
	bool shown[MEASURE_COUNT], has_hottest;
};

// Takes the column's width from `left`, if that has it.
static void offer_column(struct layout *layout, const struct model *model, enum measure measure,
			 int *left)
{
	if (layout->shown[measure] || !model_has(model, columns[measure].needs) ||
	    *left < columns[measure].width)
		return;
	layout->shown[measure] = true;
	*left -= columns[measure].width;
}

// The columns get their room in the order of their worth.
static struct layout lay_out(const struct display *display)
{
	static const enum measure first[] = { MEASURE_CPU, MEASURE_RUNNABLE, MEASURE_BLOCKED,
					      MEASURE_IO_BYTES, MEASURE_DELAY };
	const struct model *model = display->period->pass.model;
	struct layout layout = { NAME_COLUMNS };
	layout.shown[display->choices.order] = true;
	int left = COLS - 1 - ID_COLUMNS - 2 - NAME_COLUMNS - columns[display->choices.order].width;
	for (size_t i = 0; i < ARRAY_SIZE(first); i++)
		offer_column(&layout, model, first[i], &left);
	layout.has_hottest = model_has(model, HAS_SAMPLES) && left >= HOTTEST_COLUMNS &&
			     display->choices.by != BY_CGROUP;
	left -= layout.has_hottest ? HOTTEST_COLUMNS : 0;
	offer_column(&layout, model, MEASURE_IO_WAIT, &left);
	offer_column(&layout, model, MEASURE_SWITCHES, &left);
	layout.name_width = MAX(NAME_COLUMNS + (layout.has_hottest ? 0 : left), NAME_COLUMNS / 2);
	return layout;
}

static void draw_headings(const struct display *display, const struct layout *layout)
{
	static const char *const names[][2] = { { "TID", "THREAD" },
						{ "PID", "PROCESS" },
						{ "THREADS", "COMMAND" },
						{ "THREADS", "CGROUP" } };
	attr_t style = A_REVERSE | COLOR_PAIR(COLOR_CYAN);
	move(HEADER_LINES - 1, 0);
	put(style, -ID_COLUMNS, names[display->choices.by][0]);
	put(style, layout->name_width + 2, PHRASE("  %s", names[display->choices.by][1]));
	for (enum measure i = 0; i < MEASURE_COUNT; i++) {
		bool sorts = i == display->choices.order;
		if (layout->shown[i])
			put(style | (sorts ? A_BOLD : 0), -columns[i].width,
			    PHRASE("%s%s", sorts ? "▼" : "", columns[i].heading));
	}
	if (layout->has_hottest)
		put(style, 0, "  HOTTEST FUNCTION");
	fill_line(style);
}

static struct phrase row_name(const struct board_row *row, size_t width)
{
	struct phrase suffix = row->members > 1 ? phrase_printf(" x%s", COUNT(row->members))
						: phrase_printf("%s", row->ended ? " ended" : "");
	size_t room = MAX(width, strlen(suffix.text) + 2) - strlen(suffix.text);
	// The end of a cgroup's path says the most.
	const char *name = row->name, *slash;
	while (*row->name == '/' && strlen(name) + 1 > room && (slash = strchr(name + 1, '/')))
		name = slash;
	return phrase_printf("%s%s%s", name == row->name ? "" : "…",
			     phrase_cut(name, room - (name != row->name)).text, suffix.text);
}

static attr_t value_style(const struct display *display, enum measure measure, int64_t value)
{
	bool is_high = measure == MEASURE_DELAY
			       ? value >= SLOW_DELAY_NS
			       : (measure == MEASURE_RUNNABLE || measure == MEASURE_IO_WAIT) &&
					 per_second(display->period, value) >= NS_PER_S / 4.0;
	return (is_high ? COLOR_PAIR(COLOR_YELLOW) : 0) |
	       (!value				    ? A_DIM
		: measure == display->choices.order ? A_BOLD
						    : 0);
}

static void draw_row(const struct display *display, const struct layout *layout, size_t index)
{
	const struct board_row *row = &display->board.rows.items[index];
	bool is_selected = index == display->selected;
	attr_t style = is_selected ? A_REVERSE : A_NORMAL;
	bool has_ids = display->choices.by <= BY_PROCESS;
	put(style, -ID_COLUMNS,
	    !has_ids  ? COUNT(row->threads)
	    : row->id ? PHRASE("%d", row->id)
		      : "");
	put(style | (row->ended && !is_selected ? COLOR_PAIR(COLOR_MAGENTA) : 0),
	    layout->name_width + 2, PHRASE("  %s", row_name(row, (size_t)layout->name_width).text));
	for (enum measure i = 0; i < MEASURE_COUNT; i++) {
		if (layout->shown[i])
			put(is_selected ? style : value_style(display, i, row->values[i]),
			    -columns[i].width, value_text(display->period, i, row->values[i]).text);
	}
	if (layout->has_hottest && row->hottest)
		put(style, 0,
		    PHRASE("  %s",
			   phrase_marked_function(display->period->pass.model, row->hottest).text));
	fill_line(style);
}

// With the rule above them.
static int detail_lines(const struct display *display)
{
	int room = LINES - HEADER_LINES - 1;
	if (display->enlarged)
		return MAX(room - 3, 0);
	return LINES < LINES_FOR_DETAILS ? 0 : MIN(room / 2, 16);
}

size_t display_page_rows(const struct display *display)
{
	return (size_t)MAX(LINES - HEADER_LINES - 1 - detail_lines(display), 1);
}

static void draw_rows(struct display *display)
{
	size_t page = display_page_rows(display), count = display->board.rows.count;
	struct layout layout = lay_out(display);
	size_t first = MIN(display->first_shown, MIN(display->selected, MAX(count, page) - page));
	display->first_shown = first = MAX(first + page - 1, display->selected) - (page - 1);
	draw_headings(display, &layout);
	for (size_t i = first; i < MIN(first + page, count); i++) {
		if (move(HEADER_LINES + (int)(i - first), 0) == OK)
			draw_row(display, &layout, i);
	}
	if (!count && move(HEADER_LINES, 2) == OK)
		put(A_DIM, 0,
		    *display->choices.filter ? "Nothing matches the filter. Esc shows all."
					     : "No thread was seen in this period.");
}

static void draw_details(const struct display *display)
{
	int lines = detail_lines(display), line = LINES - 1 - lines;
	if (lines < 3 || !display->board.rows.count)
		return;
	const struct board_row *row = &display->board.rows.items[display->selected];
	move(line, 0);
	put(A_DIM, 0, "── ");
	put(A_BOLD, 0, row_name(row, (size_t)COLS / 2).text);
	put(A_NORMAL, 0, row->id ? PHRASE(" %d", row->id) : "");
	put(A_NORMAL, 0,
	    row->threads > MAX(row->members, 1) ? PHRASE(", %s threads", COUNT(row->threads)) : "");
	put(A_DIM, 0,
	    PHRASE(" ── row %s of %s ", COUNT(display->selected + 1),
		   COUNT(display->board.rows.count)));
	for (int column = getcurx(stdscr); column < COLS - 1; column++)
		put(A_DIM, 0, "─");

	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		exit_out_of_memory();
	details_print(&display->board, row, (size_t)lines - 1, (size_t)MAX(COLS - 2, 20), out);
	must(fclose(out));
	for (char *rest = text, *next; (next = strsep(&rest, "\n")) && *next;) {
		bool is_heading = !next[strspn(next, " ABCDEFGHIJKLMNOPQRSTUVWXYZ")];
		move(++line, 1);
		put(is_heading ? COLOR_PAIR(COLOR_CYAN) : A_NORMAL, 0, next);
	}
}

static void draw_keys(const struct display *display)
{
	static const char *const keys[][2] = {
		{ "q", "quit" },	{ "?", "help" },    { "←→", "sort" },
		{ "t p c g", "group" }, { "/", "filter" },  { "Space", "pause" },
		{ "Enter", "details" }, { "↑↓", "select" },
	};
	move(LINES - 1, 0);
	if (display->typing || *display->choices.filter)
		put(A_BOLD | COLOR_PAIR(COLOR_YELLOW), 0,
		    PHRASE("Filter: %s%s", display->choices.filter, display->typing ? "_" : ""));
	for (size_t i = 0; i < ARRAY_SIZE(keys) && !display->typing; i++) {
		if (display->is_live || strcmp(keys[i][1], "pause") != 0)
			put_figure(keys[i][0], keys[i][1]);
	}
}

void display_draw(struct display *display)
{
	erase();
	if (display->helping) {
		for (int i = 0; i < (int)ARRAY_SIZE(help) && move(i + 1, 0) == OK; i++)
			put(A_NORMAL, 0, help[i]);
	} else if (!display->period->pass.model) {
		put(A_DIM, 0, "Listening…");
	} else {
		draw_title(display);
		if (LINES > HEADER_LINES + 1) {
			draw_totals(display);
			draw_rows(display);
			draw_details(display);
		}
	}
	if (LINES > 1 && move(LINES - 1, 0) == OK && clrtoeol() == OK)
		draw_keys(display);
	refresh();
}

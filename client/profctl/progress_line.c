#include "client/profctl/progress_line.h"

#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/cleanup.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define CLEAR_LINE "\033[K"
#define MAKE_ROOM_BELOW "\033D\033[A"
#define SCROLL_ROWS_UP_TO "\033[1;%ur"
#define SCROLL_ALL_ROWS "\033[r"
#define GO_TO_ROW "\033[%u;1H"

void progress_line_clear(struct progress_line *line)
{
	if (line->reserved_row)
		fprintf(stderr, SAVE_CURSOR SCROLL_ALL_ROWS GO_TO_ROW CLEAR_LINE RESTORE_CURSOR,
			line->reserved_row);
	else if (line->shown)
		fputs(CLEAR_LINE, stderr);
	line->shown = false;
	line->reserved_row = 0;
}

void progress_line_show(struct progress_line *line, const char *text)
{
	struct termios modes;
	struct winsize size = { 0 };
	if (tcgetattr(STDERR_FILENO, &modes) < 0 || strcmp(getenv("TERM") ?: "", "dumb") == 0)
		return;
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	// An editor or a prompt lays out the screen itself.
	bool unwelcome = !(modes.c_lflag & ICANON) || (foreground > 0 && foreground != getpgrp());
	if (unwelcome || (line->reserved_row && line->reserved_row != size.ws_row))
		progress_line_clear(line);
	if (unwelcome)
		return;

	int width = size.ws_col ? size.ws_col - 1 : (int)strlen(text);
	line->shown = true;
	if (!line->shares_terminal || size.ws_row < 3) {
		fprintf(stderr, CLEAR_LINE "%.*s\r", width, text);
		return;
	}
	fprintf(stderr,
		"%s" SAVE_CURSOR SCROLL_ROWS_UP_TO GO_TO_ROW CLEAR_LINE "%.*s" RESTORE_CURSOR,
		line->reserved_row ? "" : MAKE_ROOM_BELOW, size.ws_row - 1U, size.ws_row, width,
		text);
	line->reserved_row = size.ws_row;
}

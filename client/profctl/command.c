#include "client/profctl/command.h"

#include <string.h>

#include "client/text/terminal.h"

void command_print_error(const struct error *err)
{
	// Only the indented lines of a remedy are the message's own; other line ends came with a
	// name.
	const char *line = err->message, *end;
	fputs("profctl: ", stderr);
	for (; (end = strstr(line, "\n  ")); line = end + 1)
		terminal_line(stderr, "%.*s", (int)(end - line), line);
	terminal_line(stderr, "%s", line);
}

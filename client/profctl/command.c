#include "client/profctl/command.h"

#include <string.h>

#include "client/text/terminal.h"

#define LIST_COMMAND(name) &name##_command,
const struct command *const commands[] = { COMMANDS(LIST_COMMAND) NULL };

const struct command *command_find(const char *name)
{
	for (size_t i = 0; commands[i]; i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	return NULL;
}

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

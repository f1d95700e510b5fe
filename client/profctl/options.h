// Parses a command's line, and prints its help, both from the same tables.
#pragma once

#include <stdio.h>

#include "client/profctl/command.h"

// Returned in place of 0 when --help was given.
#define OPTIONS_WANT_HELP 1

#define OPTIONS_MAX 48

// A command's own options, then the shared ones that it takes. For describing, not for parsing.
struct option_list {
	struct command_option options[OPTIONS_MAX];
};

struct option_list options_of(const struct command *command);

// `argv[0]` is the command's name.
int options_parse(const struct command *command, int argc, char **argv,
		  struct invocation *invocation, struct error *err);
void invocation_deinit(struct invocation *invocation);

void options_print_help(const struct command *command, FILE *out);

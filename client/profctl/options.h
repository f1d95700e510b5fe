// Parses a command's line, and prints its help, both from the same tables.
#pragma once

#include <stdio.h>

#include "client/profctl/command.h"

// Returned in place of 0 when --help was given.
#define OPTIONS_WANT_HELP 1

// `argv[0]` is the command's name.
int options_parse(const struct command *command, int argc, char **argv,
		  struct invocation *invocation, struct error *err);
void invocation_deinit(struct invocation *invocation);

void options_print_help(const struct command *command, FILE *out);

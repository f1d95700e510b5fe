// Finds the command, runs it, and turns its result into a message and an exit status.
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "client/profctl/complete.h"
#include "client/profctl/options.h"

#define EXIT_USAGE 2

static void print_overview(FILE *out)
{
	fputs("Usage: profctl COMMAND [OPTIONS]\n\n"
	      "Shows where the time went, on the CPU and off it.\n\nCommands:\n",
	      out);
	for (size_t i = 0; commands[i]; i++)
		fprintf(out, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\nExamples:\n"
	      "  sudo profctl record -- make -j4\n"
	      "  profctl report\n"
	      "  profctl record --help\n",
	      out);
}

static int run_command(const struct command *command, int argc, char **argv, struct error *err)
{
	AUTO(invocation_deinit) struct invocation invocation = { 0 };
	int result = options_parse(command, argc, argv, &invocation, err);
	if (result != OPTIONS_WANT_HELP)
		return result ?: command->run(&invocation, err);
	options_print_help(command, stdout);
	return 0;
}

static int run_without_command(int argc, char **argv, struct error *err)
{
	bool wants_help =
		!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h");
	const char *name = wants_help ? argv[2] : argv[1];
	if (!name)
		print_overview(stdout);
	else if (command_find(name))
		options_print_help(command_find(name), stdout);
	else if (!strcmp(name, "--version") || !strcmp(name, "version"))
		puts("profctl " PROFILERD_VERSION);
	else if (!strcmp(argv[1], "--complete"))
		complete(argv + 2, (size_t)argc - 2);
	else
		return error_usage(err, "there is no command '%s'", name);
	return 0;
}

int main(int argc, char **argv)
{
	// Output is UTF-8 in any locale, and numbers keep their point.
	setlocale(LC_CTYPE, "C.UTF-8");
	log_program = "profctl";
	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}

	struct error err = { "" };
	const struct command *command = command_find(argv[1]);
	int result = command ? run_command(command, argc - 1, argv + 1, &err)
			     : run_without_command(argc, argv, &err);
	if (result >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		result = error_errno(&err, "cannot write the output");
	if (result >= 0)
		return result;

	command_print_error(&err);
	if (result == COMMAND_NOT_EXECUTABLE || result == COMMAND_NOT_FOUND)
		return result == COMMAND_NOT_FOUND ? 127 : 126;
	if (result != WRONG_USAGE)
		return EXIT_FAILURE;
	fprintf(stderr, "  see profctl %s%s--help\n", command ? command->name : "",
		command ? " " : "");
	return EXIT_USAGE;
}

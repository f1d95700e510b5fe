// Prints profctl's commands and options, from its own tables, for its man page. The format is
// scdoc.
#include <string.h>

#include "client/profctl/options.h"

static void print_escaped(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (strchr("\\*_", text[i]) || (i == 0 && strchr("-#.[|`;", text[i])))
			putchar('\\');
		putchar(text[i]);
	}
}

static void print_text(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	print_escaped(text, strlen(text));
	fputs(after, stdout);
}

// An indented line is part of a table or list, and keeps its shape.
static void print_lines(const char *text, bool is_literal)
{
	for (size_t length; *text; text += length + (text[length] != '\0')) {
		length = strcspn(text, "\n");
		if (is_literal || *text == ' ') {
			fputs("```\n", stdout);
			for (size_t i = 0; i < length; i++)
				printf(text[i] == '\\' ? "\\%c" : "%c", text[i]);
			fputs("\n```\n", stdout);
		} else {
			print_escaped(text, length);
			putchar('\n');
		}
	}
	putchar('\n');
}

static void print_option(const struct command_option *option)
{
	if (option->letter)
		printf("*-%c*, ", option->letter);
	printf("*--%s*", option->name);
	if (option->value_name)
		print_text(" _", option->value_name, "_");
	print_text("\n\t", option->help, "\n\n");
}

static bool is_shared(const struct command_option *option, const struct command *command)
{
	for (const struct command_option *own = command->options; own && own->name; own++)
		if (strcmp(own->name, option->name) == 0)
			return false;
	return true;
}

static void print_command(const struct command *command)
{
	printf("## profctl %s %s\n\n", command->name, command->synopsis);
	print_lines(command->description, false);

	const char *separator = "Takes the shared options ";
	struct option_list list = options_of(command);
	for (const struct command_option *option = list.options; option->name; option++) {
		if (is_shared(option, command)) {
			printf("%s*--%s*", separator, option->name);
			separator = ", ";
		} else {
			print_option(option);
		}
	}
	puts(". Examples:\n");
	print_lines(command->examples, true);
}

int main(void)
{
	puts("# COMMANDS\n");
	for (const struct command *const *command = commands; *command; command++)
		printf("%s *%s*\n:< %s\n", command == commands ? "|[" : "| ", (*command)->name,
		       (*command)->summary);
	putchar('\n');
	for (const struct command *const *command = commands; *command; command++)
		print_command(*command);

	puts("# SHARED OPTIONS\n");
	struct option_list shared = options_of(&(struct command){ .takes = UINT32_MAX });
	for (const struct command_option *option = shared.options; option->name; option++)
		print_option(option);
	return fflush(stdout) != 0;
}

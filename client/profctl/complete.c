#include "client/profctl/complete.h"

#include <string.h>

#include "client/profctl/daemon_link.h"
#include "client/profctl/flag_names.h"
#include "client/profctl/options.h"

// Offers `before` and `word` as one, if that begins with what was typed.
static void offer(const char *typed, const char *before, const char *word, const char *description)
{
	char candidate[512];
	snprintf(candidate, sizeof(candidate), "%s%s", before, word);
	if (strncmp(candidate, typed, strlen(typed)) == 0)
		printf("%s\t%s\n", candidate, description);
}

static void offer_flags(const char *typed)
{
	char earlier[256];
	const char *comma = strrchr(typed, ',');
	snprintf(earlier, sizeof(earlier), "%.*s", comma ? (int)(comma + 1 - typed) : 0, typed);
	for (size_t i = 0; flag_name_at(i); i++)
		offer(typed, earlier, flag_name_at(i), "");
}

static void offer_value(const struct command_option *option, const char *typed)
{
	for (const char *const *choice = option->choices; choice && *choice; choice++)
		offer(typed, "", *choice, "");
	const char *kind = option->value_name ?: "";
	if (strcmp(option->name, "flags") == 0)
		offer_flags(typed);
	else if (strcmp(kind, "PID") == 0)
		puts(":pids");
	else if (strcmp(kind, "DIR") == 0)
		puts(":directories");
	else if (strcmp(kind, "FILE") == 0 || strcmp(kind, "PATH") == 0 || strcmp(kind, "OUT") == 0)
		puts(":files");
}

// A name lands on the command line as it is, so one that a shell would act on is left out.
static bool is_plain_word(const char *name)
{
	return !name[strspn(name,
			    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-")];
}

static void offer_recordings(const char *typed, const char *socket_path)
{
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_status *status;
	struct error ignored;
	if (daemon_connect(socket_path, false, &connection, &ignored) < 0 ||
	    profilerd_status(connection, &status) < 0)
		return;
	for (size_t i = 0; i < status->subscription_count; i++) {
		const struct profilerd_subscription *listed =
			profilerd_status_subscription(connection, i);
		if (subscription_is_recording(listed) && is_plain_word(listed->name))
			offer(typed, "", listed->name, "");
	}
}

static const struct command_option *option_with_value(const struct option_list *list,
						      const char *word)
{
	for (const struct command_option *option = list->options; option->name; option++) {
		bool is_long = strncmp(word, "--", 2) == 0 && strcmp(word + 2, option->name) == 0;
		bool is_short = word[0] == '-' && word[1] && word[1] == option->letter && !word[2];
		if ((is_long || is_short) && option->type != OPTION_FLAG)
			return option;
	}
	return NULL;
}

static void complete_command(const struct command *command, char *const *words, size_t count)
{
	const char *typed = words[count - 1], *socket_path = NULL;
	for (size_t i = 1; i < count - 1; i++) {
		if (strcmp(words[i], "--socket") == 0)
			socket_path = words[i + 1];
		if (strcmp(words[i], "--") == 0 && command->takes & TAKES_COMMAND) {
			printf(":command %zu\n", i + 1);
			return;
		}
	}
	struct option_list list = options_of(command);
	const struct command_option *option = option_with_value(&list, words[count - 2]);
	if (option) {
		offer_value(option, typed);
	} else if (*typed == '-' || !command->max_arguments) {
		for (option = list.options; option->name; option++)
			offer(typed, "--", option->name, option->help);
	} else if (strstr(command->synopsis, "NAME")) {
		offer_recordings(typed, socket_path);
	} else {
		puts(":files");
	}
}

void complete(char *const *words, size_t count)
{
	if (count == 1 || (count == 2 && strcmp(words[0], "help") == 0))
		for (size_t i = 0; commands[i]; i++)
			offer(words[count - 1], "", commands[i]->name, commands[i]->summary);
	else if (count && command_find(words[0]))
		complete_command(command_find(words[0]), words, count);
}

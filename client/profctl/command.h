// What a command of profctl consists of. Each has a file of its own, and a line in COMMANDS.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"
#include "base/error.h"

// In the order of `profctl --help`. X(name) stands for `const struct command name_command`.
// clang-format off
#define COMMANDS(X) \
	X(record) \
	X(start) \
	X(stop) \
	X(dump) \
	X(web) \
	X(report) \
	X(why) \
	X(stat) \
	X(top) \
	X(diff) \
	X(query) \
	X(export) \
	X(import) \
	X(symbolize) \
	X(push) \
	X(fleet) \
	X(tail) \
	X(status) \
	X(doctor) \
	// Keep this line last.
// clang-format on

// Returned in place of a negative errno, it makes profctl exit with 2 and point to --help.
#define WRONG_USAGE (-10000)
// The same for a COMMAND that could not be run. profctl then exits as a shell would.
#define COMMAND_NOT_EXECUTABLE (-10126)
#define COMMAND_NOT_FOUND (-10127)
#define error_usage(err, ...) error_set(err, WRONG_USAGE, __VA_ARGS__)

enum option_type {
	OPTION_FLAG, // bool
	OPTION_TEXT, // const char *
	OPTION_TEXTS, // text_list; can be repeated
	OPTION_CHOICE, // int: an index into `choices`, matched in any letter case
	OPTION_COUNT, // int64_t, 0 or more
	OPTION_DURATION, // int64_t nanoseconds, above 0: "1.5s", "10m"
	OPTION_SIZE, // int64_t bytes, above 0: "64M"
};

typedef ARRAY(const char *) text_list;

struct command_option {
	const char *name; // NULL ends a list
	char letter; // or 0
	enum option_type type;
	void *target; // keeps its value unless the option is given
	const char *value_name; // "FILE"
	const char *help;
	const char *const *choices; // ends with NULL
};

#define DEFAULT_FREQUENCY_HZ 999

// Options that several commands share.
enum {
	TAKES_CAPTURE = 0x1, // --flags, -F, --duration, --pid, --cgroup, -a, --socket
	TAKES_COMMAND = 0x2, // -- COMMAND
	TAKES_SELECTION = 0x4, // --since, --until, --pid, --thread, --cgroup, --min, --socket
	TAKES_SOCKET = 0x8, // --socket alone
};

// The command line, apart from the command's own options. What was not given is 0 or NULL.
struct invocation {
	text_list arguments;
	char **command; // what follows "--", ending with NULL
	const char *socket_path;

	ARRAY(int32_t) pids;
	const char *cgroup;

	uint32_t flags;
	int64_t frequency_hz;
	int64_t duration_ns;
	bool whole_system;
	int64_t buffer_bytes, stack_depth, snapshot_interval_ns;

	const char *since, *until;
	text_list threads;
	int64_t min_duration_ns;
};

struct command {
	const char *name;
	const char *summary; // one line, for `profctl --help`
	const char *synopsis; // "[FILE] [OPTIONS]"
	const char *description; // lines that end in \n
	const char *examples; // the same; they are indented for you
	size_t min_arguments, max_arguments;
	uint32_t takes;
	const struct command_option *options; // or NULL

	// Returns the exit status, or a negative errno or WRONG_USAGE with a message.
	// Whatever it left in stdout's buffer is flushed and checked afterwards.
	int (*run)(const struct invocation *invocation, struct error *err);
};

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

extern const struct command *const commands[]; // ends with NULL
const struct command *command_find(const char *name); // or NULL

// Returns the argument at `index`, or NULL if there are fewer.
static inline const char *invocation_argument(const struct invocation *invocation, size_t index)
{
	return index < invocation->arguments.count ? invocation->arguments.items[index] : NULL;
}

// Prints a message on stderr as main() does, for a command that has an exit status of its own.
void command_print_error(const struct error *err);

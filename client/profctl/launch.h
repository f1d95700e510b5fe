// Runs COMMAND in two steps: it has its pid at once, and executes only when capture is running.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct launch {
	const char *program;
	pid_t pid; // 0 without a command
	int gate; // a socket; the child waits for a byte, and answers with errno if exec fails
	bool released, ended;
	int exit_status; // as a shell gives it, once it has ended
};

// Call this before there are other threads. A program that is not found fails here.
int launch_prepare(struct launch *launch, char *const *command, struct error *err);
int launch_release(struct launch *launch, struct error *err);

// Returns whether it has ended. Waiting stops at a signal.
bool launch_check(struct launch *launch, bool wait);

// A command that was released goes on running.
void launch_deinit(struct launch *launch);

// Returns the command as a shell would take it, for the caller to free; NULL when out of memory.
char *launch_describe(char *const *command);

// Joins live input to a recorder, for `record` and `start`.
#pragma once

#include "client/profctl/live_input.h"
#include "client/record/recorder.h"

struct session {
	struct recorder_options recording;
	// With a name, other commands can find it, and it outlives the daemon.
	const char *name;
	// Somebody watches the file grow: events reach it at once, and it outlives the daemon too.
	bool watched;
	// If set, it is called once the daemon has agreed, before COMMAND runs.
	int (*subscribed)(const struct session *session, struct error *err);
	// If set, it is called once, when capture runs and the file can be read.
	void (*started)(const struct session *session);
};

// Records until the capture ends. `input_ret` is set even after a failure.
int session_run(const struct session *session, const struct invocation *invocation,
		struct live_input **input_ret, struct error *err);

// Prints the summary of a finished recording on stderr. Fails if the recording ended early.
int session_summarize(const char *path, struct error *err);

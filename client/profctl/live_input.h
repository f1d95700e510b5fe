// Listens live, as the capture options say: starts a daemon if need be, runs COMMAND, and ends the
// stream when that exits, after --duration, or on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include "client/model/live.h"
#include "client/profctl/command.h"

#define DEFAULT_FLAGS                                                              \
	(B_SYSTEM_PROFILER_SAMPLING_EVENTS | B_SYSTEM_PROFILER_SCHEDULING_EVENTS | \
	 B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS | PROFILERD_OFFCPU_EVENTS)

struct live_input;

// `default_flags` count unless --flags was given. A process has one of these at a time.
int live_input_start(const struct invocation *invocation, uint32_t default_flags,
		     struct live_input **input_ret, struct error *err);
void live_input_close(struct live_input *input); // Accepts NULL.
DEFINE_CLEANUP(live_input_cleanup, struct live_input *, live_input_close)

// The same in three steps. The first comes before any thread is started. The second can be
// repeated after the daemon went away; `options` has what the command line does not say.
int live_input_prepare(const struct invocation *invocation, uint32_t default_flags,
		       struct live_input **input_ret, struct error *err);
int live_input_subscribe(struct live_input *input, struct live_options options,
			 bool may_start_daemon, struct error *err);
int live_input_release(struct live_input *input, struct error *err);

struct live *live_input_stream(const struct live_input *input);
void live_input_disconnect(struct live_input *input); // Closes the stream.

// As live_read(). An empty batch comes at least every `timeout_ms`, unless that is -1.
int live_input_read(struct live_input *input, int timeout_ms, struct event_batch *batch_ret,
		    struct error *err);

// The same, and it waits until the stream has a start time.
int live_input_read_first(struct live_input *input, struct event_batch *batch_ret,
			  struct error *err);

void live_input_end(struct live_input *input); // As if --duration were over.

// Waits up to `timeout_ms` for a reason to end, and returns whether there is one.
bool live_input_should_end(struct live_input *input, int timeout_ms);

// Returns once SIGINT, SIGTERM or SIGHUP has come, during the capture or after it.
void live_input_wait_for_signal(struct live_input *input);

// After the last batch: COMMAND's exit status, as a shell gives it, or 0 without one.
// It waits for a command that is still running, until a signal comes.
int live_input_exit_status(struct live_input *input);

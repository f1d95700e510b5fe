// Listens live, as the capture options say: starts a daemon if need be, runs COMMAND, and ends the
// stream when that exits, after --duration, or on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include "client/model/live.h"
#include "client/profctl/command.h"

#define DEFAULT_FLAGS                                                              \
	(B_SYSTEM_PROFILER_SAMPLING_EVENTS | B_SYSTEM_PROFILER_SCHEDULING_EVENTS | \
	 B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS | PROFILERD_OFFCPU_EVENTS)

struct capture;

// `default_flags` count unless --flags was given. A process has one capture at a time.
int capture_start(const struct invocation *invocation, uint32_t default_flags,
		  struct capture **capture_ret, struct error *err);
void capture_close(struct capture *capture); // Accepts NULL.
DEFINE_CLEANUP(capture_cleanup, struct capture *, capture_close)

// The same in three steps. The first comes before any thread is started. The second can be
// repeated after the daemon went away; `options` has what the command line does not say.
int capture_prepare(const struct invocation *invocation, uint32_t default_flags,
		    struct capture **capture_ret, struct error *err);
int capture_subscribe(struct capture *capture, struct live_options options, bool may_start_daemon,
		      struct error *err);
int capture_release(struct capture *capture, struct error *err);

struct live *capture_live(const struct capture *capture);
void capture_disconnect(struct capture *capture); // Closes the stream.

// As live_read(). An empty batch comes at least every `timeout_ms`, unless that is -1.
int capture_read(struct capture *capture, int timeout_ms, struct event_batch *batch_ret,
		 struct error *err);

// Waits up to `timeout_ms` for a reason to end, and returns whether there is one.
bool capture_should_end(struct capture *capture, int timeout_ms);

// Returns once SIGINT, SIGTERM or SIGHUP has come, during the capture or after it.
void capture_wait_for_signal(struct capture *capture);

// After the last batch: COMMAND's exit status, as a shell gives it, or 0 without one.
// It waits for a command that is still running, until a signal comes.
int capture_exit_status(struct capture *capture);

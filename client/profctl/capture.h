// Listens live, as the capture options say: starts a daemon if need be, runs COMMAND, and ends the
// stream when that exits, after --duration, or on SIGINT, SIGTERM or SIGHUP.
#pragma once

#include "client/model/live.h"
#include "client/profctl/command.h"

struct capture;

// `default_flags` count unless --flags was given. A process has one capture at a time.
int capture_start(const struct invocation *invocation, uint32_t default_flags,
		  struct capture **capture_ret, struct error *err);
void capture_close(struct capture *capture); // Accepts NULL.
DEFINE_CLEANUP(capture_cleanup, struct capture *, capture_close)

struct live *capture_live(const struct capture *capture);

// As live_read(). An empty batch comes at least every `timeout_ms`, unless that is -1.
int capture_read(struct capture *capture, int timeout_ms, struct event_batch *batch_ret,
		 struct error *err);

// After the last batch: COMMAND's exit status, as a shell gives it, or 0 without one.
int capture_exit_status(struct capture *capture);

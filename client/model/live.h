// A subscription, as a model and batches of events. Other threads name its stacks meanwhile.
#pragma once

#include "base/error.h"
#include "client/lib/profilerd.h"
#include "client/model/event.h"
#include "client/model/model.h"

struct live;

struct live_options {
	const char *socket_path; // or NULL
	struct profilerd_options subscription;
	// A child that waits to exec. The stream starts when it does. Or 0.
	int32_t launched_pid;
	// The stream is of another time and machine: no clock is read for it, no daemon lends its
	// files.
	bool is_replay;
};

// Subscribes on `connection`, which it takes over even if it fails.
int live_open(struct profilerd *connection, const struct live_options *options,
	      struct live **live_ret, struct error *err);
void live_close(struct live *live); // Accepts NULL.
DEFINE_CLEANUP(live_cleanup, struct live *, live_close)

// Rows are added and changed only inside the calls below. info.start_time is 0 until the stream
// has started.
struct model *live_model(const struct live *live);

// Lets the stream continue an earlier one, before it is read. The offset is added to every time.
void live_continue(struct live *live, int64_t time_offset_ns, uint64_t last_serial);

// Becomes readable when live_read() has something to report.
int live_fd(const struct live *live);
bool live_has_batch(const struct live *live); // Then there is no need to wait for it.

// Returns 1 with a batch, which is empty after a timeout or a signal, or 0 after the last one.
// Returns -ECONNRESET if the daemon went away.
int live_read(struct live *live, int timeout_ms, struct event_batch *batch_ret, struct error *err);

// Has the daemon send what it has now, without waiting for its latency.
void live_hurry(struct live *live);

// Ends the capture. Go on reading until live_read() returns 0.
int live_stop(struct live *live, struct error *err);

// Waits until every location and wait object so far has its name.
void live_wait_for_names(struct live *live);

// The CPU time that the daemon has used since live_open(), for all its subscribers; else 0.
int64_t live_daemon_cpu_ns(struct live *live);

// Keeps memory flat in a long stream: replaces the model with one that holds only what is alive,
// under new ids. `present_ret` restates each thread, as the start of a range in a file does.
// It waits for names that are being looked up, so first ask whether there are none.
bool live_can_renew(struct live *live);
int live_renew(struct live *live, struct event_batch *present_ret, struct error *err);

// The same, and leaves the old model to the caller.
int live_renew_keeping(struct live *live, struct event_batch *present_ret, struct model **old_ret,
		       struct error *err);

// Whether the model has grown enough for a renewal to be worth its cost.
bool live_has_outgrown(const struct live *live);

// Sees each event of the wire, at a moment when the decoder knows the names of all its ids.
struct decoder;
typedef void live_tap(void *context, const struct system_profiler_event_header *event,
		      const struct decoder *decoder);
void live_set_tap(struct live *live, live_tap *tap, void *context);

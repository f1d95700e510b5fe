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
	int64_t time_offset_ns; // added to every time
};

// Subscribes on `connection`, which it takes over even if it fails.
int live_open(struct profilerd *connection, const struct live_options *options,
	      struct live **live_ret, struct error *err);
void live_close(struct live *live); // Accepts NULL.
DEFINE_CLEANUP(live_cleanup, struct live *, live_close)

// Rows are added and changed only inside the calls below. info.start_time is 0 until the stream
// has started.
struct model *live_model(const struct live *live);

// Becomes readable when live_read() has something to report.
int live_fd(const struct live *live);

// Returns 1 with a batch, which is empty after a timeout or a signal, or 0 after the last one.
// Returns -ECONNRESET if the daemon went away. Before polling, call it until a batch is empty.
int live_read(struct live *live, int timeout_ms, struct event_batch *batch_ret, struct error *err);

// Ends the capture. Go on reading until live_read() returns 0.
int live_stop(struct live *live, struct error *err);

// Waits until every location and wait object so far has its name.
void live_wait_for_names(struct live *live);

// Keeps memory flat in a long stream: replaces the model with one that holds only what is alive,
// under new ids. The next batch opens with the state of each thread, as a range of a file does.
// Call it after an empty batch. Returns -EAGAIN while names are being looked up.
int live_renew(struct live *live, struct error *err);

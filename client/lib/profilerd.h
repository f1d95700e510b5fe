// libprofilerd: subscribe to profilerd's events and read them from shared memory.
//
// A connection belongs to one thread at a time and holds at most one subscription. Functions return
// 0 or a negative errno, and profilerd_error() then says why. The daemon's refusals are -EINVAL
// (bad_request), -EACCES (denied), -EDQUOT (limit), -ENOTSUP (unsupported), -ENOENT (not_found) and
// -EBUSY (busy). -ECONNREFUSED means that no daemon listens, -ECONNRESET that it went away.
//
// Structs that begin with `size` can grow in later versions: set it to their sizeof.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "profilerd_control.h"
#include "profilerd_records.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct profilerd;

struct profilerd_batch {
	struct profilerd_events events; // read with profilerd_events_next()
	uint64_t dropped; // since the previous batch
	bool end; // the subscription was stopped, and no batch follows
};

struct profilerd *profilerd_create(void); // Returns NULL when out of memory.
void profilerd_destroy(struct profilerd *connection); // Ends its subscription. Accepts NULL.
const char *profilerd_error(const struct profilerd *connection);

// Returns `path` if it is not NULL, else $PROFILERD_SOCKET, else the system's socket.
const char *profilerd_socket_path(const char *path);

// Connects to profilerd_socket_path(path), and refuses a peer that is not root.
int profilerd_connect(struct profilerd *connection, const char *path);

// Takes over a socket that leads to a daemon of the caller's own: a `profilerd --replay`.
void profilerd_adopt(struct profilerd *connection, int socket);

// Capture is running when this returns. `subscription_ret` can be NULL; the connection owns it.
int profilerd_subscribe(struct profilerd *connection, const struct profilerd_options *options,
			const struct profilerd_subscription **subscription_ret);

// Waits up to `timeout_ms` (-1: for ever) for events. Returns -EAGAIN if none came, -EINTR after a
// signal. The events stay valid until profilerd_release() or the next profilerd_read().
int profilerd_read(struct profilerd *connection, int timeout_ms, struct profilerd_batch *batch_ret);

// Gives the last batch's room back and asks for the next. Needed only before polling.
int profilerd_release(struct profilerd *connection);

// Becomes readable when profilerd_read() has something to report. Any other request on the
// connection brings the awaited batch in early, so call profilerd_read() after one.
int profilerd_fd(const struct profilerd *connection);

// Stops a subscription, this connection's or another's. Its reader still gets every event up to
// now, and then a batch with `end`.
int profilerd_stop(struct profilerd *connection, uint64_t id);

// The connection owns the results, until the next call on it.
int profilerd_status(struct profilerd *connection, const struct profilerd_status **status_ret);
const struct profilerd_subscription *
profilerd_status_subscription(const struct profilerd *connection, size_t index);

// Return a read-only descriptor, for the caller to close: that of an image's file, or for the
// kernel's image its symbol list, as it is now. A file stays available for some seconds after its
// last image has gone. Any connection of the subscriber's user can ask.
int profilerd_open_image(struct profilerd *connection, int32_t image);
int profilerd_open_file(struct profilerd *connection, uint32_t file); // from an image_detail

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

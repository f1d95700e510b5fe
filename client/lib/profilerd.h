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

#include "profilerd_records.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct profilerd;

// A field left at 0 gets the daemon's default.
struct profilerd_options {
	size_t size;
	uint32_t flags;
	uint32_t interval_us;
	uint32_t stack_depth;
	uint32_t latency_ms;
	uint32_t snapshot_interval_ms;
	uint64_t buffer_size;
	uint64_t locking_lookup_size;

	// The scope: processes with their descendants, or a cgroup with those below it. With
	// neither, everything that the caller may see.
	const int32_t *pids;
	size_t pid_count;
	const char *cgroup;

	// Shown by profilerd_status(). A name is unique among its user's subscriptions.
	const char *name;
	const char *label;
};

// A subscription, with the values in force. Strings last until the next call on the connection.
struct profilerd_subscription {
	uint64_t id;
	uint32_t flags;
	uint32_t interval_us;
	uint32_t stack_depth;
	uint32_t latency_ms;
	uint32_t snapshot_interval_ms;
	uint32_t cpus; // one more than the highest CPU number
	uint32_t online_cpus;
	uint32_t uid; // of the subscriber
	int32_t pid; // of the subscriber
	uint64_t buffer_size;
	uint64_t locking_lookup_size;
	int64_t start_time; // CLOCK_MONOTONIC nanoseconds
	uint64_t events;
	uint64_t dropped;
	const char *name; // "" without one
	const char *label;
	const char *scope; // in words: "system", "pid 12 and descendants"
};

struct profilerd_status {
	uint32_t version; // of the protocol
	int32_t pid;
	int64_t start_time;
	int64_t cpu_ns; // that the daemon has used
	uint64_t peak_resident_bytes; // rings included
	uint64_t kernel_lost; // events that did not fit the kernel's rings
	uint64_t late; // events whose time was raised to keep the order
	size_t subscription_count;
};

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

// Capture is running when this returns. `subscription_ret` can be NULL; the connection owns it.
int profilerd_subscribe(struct profilerd *connection, const struct profilerd_options *options,
			const struct profilerd_subscription **subscription_ret);

// Waits up to `timeout_ms` (-1: for ever) for events. Returns -EAGAIN if none came, -EINTR after a
// signal. The events stay valid until profilerd_release() or the next profilerd_read().
int profilerd_read(struct profilerd *connection, int timeout_ms, struct profilerd_batch *batch_ret);

// Gives the last batch's room back and asks for the next. Needed only before polling.
int profilerd_release(struct profilerd *connection);

// Becomes readable when profilerd_read() has something to report.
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

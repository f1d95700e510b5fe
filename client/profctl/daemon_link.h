// Reaches the daemon, and finds running recordings through it.
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "client/lib/profilerd.h"

DEFINE_CLEANUP(connection_cleanup, struct profilerd *, profilerd_destroy)

// With `may_start`, root starts a daemon if none listens. Otherwise that is -ECONNREFUSED.
int daemon_connect(const char *socket_path, bool may_start, struct profilerd **connection_ret,
		   struct error *err);

// Starts `profilerd --replay FILE` as a child, which ends when the connection does.
int daemon_start_replay(const char *path, struct profilerd **connection_ret, pid_t *pid_ret,
			struct error *err);

// A running recording is a subscription with a name, whose label is the path of its file.
static inline bool subscription_is_recording(const struct profilerd_subscription *subscription)
{
	return *subscription->name && *subscription->label == '/';
}

// Finds the one called `name`, or with NULL the caller's only one. The connection owns the result.
// Returns -ENOENT if there is none, and -ECONNREFUSED if there is no daemon to ask.
int daemon_find_recording(const char *socket_path, const char *name,
			  struct profilerd **connection_ret,
			  const struct profilerd_subscription **found_ret, struct error *err);

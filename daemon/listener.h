// The socket on which the daemon listens, and the lock that makes it this daemon's.
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct listener {
	int socket;
	int lock; // -1 for a service manager's socket
	const char *path;
};

// Returns -EADDRINUSE if another daemon listens there. `path` must outlast the listener.
int listener_open(struct listener *listener_ret, const char *path, mode_t mode, struct error *err);

// Also removes the socket, if it is our own.
void listener_close(struct listener *listener);

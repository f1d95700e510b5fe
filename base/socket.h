// Unix sockets that carry descriptors. Functions return a negative errno on failure.
#pragma once

#include <stddef.h>
#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"

int socket_address(const char *path, struct sockaddr_un *address_ret, struct error *err);

// Returns the bytes sent. A `passed_fd` other than -1 travels with the first of them.
ssize_t socket_send(int socket, const void *bytes, size_t size, int passed_fd);

// Returns the bytes received, 0 at the end. A descriptor that came with them replaces *passed_fd.
ssize_t socket_receive(int socket, void *bytes, size_t size, int *passed_fd);

// How the monitor finds the file behind a mapping. Functions return a descriptor or a negative
// errno, and can block.
#pragma once

#include <sys/types.h>

#include "base/macros.h"
#include "kernel-bridge/linux/privileged.h"

int open_path(int flags, const char *format, ...) PRINTF_LIKE(2);

int open_mapped_file(pid_t tid, const struct mapped_file *mapping);

// Leaves the calling thread with the user's file rights for good.
int reopen_file(pid_t owner, int fd, const struct bridge_user *user);

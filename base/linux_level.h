// Which Linux this is, and what follows from that.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LINUX_LEVEL(major, minor, patch) \
	((uint64_t)(major) << 32 | (uint64_t)(minor) << 16 | (patch))

// The arguments are those of uname().
uint64_t linux_level(const char *release, const char *version);

// Whether the sampling interrupt may read user memory; on some kernels that can deadlock.
static inline bool linux_lets_samples_copy(uint64_t level)
{
	return level >= LINUX_LEVEL(6, 3, 10) ||
	       (level >= LINUX_LEVEL(6, 1, 36) && level < LINUX_LEVEL(6, 2, 0));
}

// Files in memory, for tests and fuzz targets of code that reads descriptors.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void scratch_append(int fd, const void *bytes, size_t size)
{
	if (pwrite(fd, bytes, size, lseek(fd, 0, SEEK_END)) != (ssize_t)size)
		abort();
}

static inline void scratch_append_text(int fd, const char *text)
{
	scratch_append(fd, text, strlen(text));
}

static inline int scratch_file(const void *bytes, size_t size)
{
	int fd = memfd_create("scratch", MFD_CLOEXEC);
	scratch_append(fd, bytes, size);
	return fd;
}

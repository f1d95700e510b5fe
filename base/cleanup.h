// Releases a variable when it goes out of scope, so that every early return is safe.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(free_cleanup)
#define AUTO_CLOSE AUTO(fd_cleanup)

// Defines name(), for AUTO(name), which calls release() on a pointer that is not NULL.
#define DEFINE_CLEANUP(name, type, release)                                        \
	static inline __attribute__((unused)) void name(__typeof__(type) *pointer) \
	{                                                                          \
		if (*pointer)                                                      \
			release(*pointer);                                         \
	}

// Moves ownership out of a variable.
#define TAKE_PTR(variable) TAKE(variable, NULL)
#define TAKE_FD(variable) TAKE(variable, -1)
#define TAKE(variable, empty)                             \
	({                                                \
		__typeof__(variable) taken_ = (variable); \
		(variable) = (empty);                     \
		taken_;                                   \
	})

static inline void free_cleanup(void *pointer)
{
	free(*(void **)pointer);
}

// Closes *fd if it is open and sets it to -1. Keeps errno.
static inline void fd_cleanup(int *fd)
{
	int saved_errno = errno;
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved_errno;
}

DEFINE_CLEANUP(file_cleanup, FILE *, fclose)

// Finds where a MessagePack value ends, before anything is allocated for it: five bytes can claim
// billions of elements. It resumes where it stopped, so a trickled message costs no more.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define MESSAGE_MAX_DEPTH 8

// Zeroed before each message.
struct message_scan {
	size_t size; // scanned so far
	unsigned depth;
	uint64_t values_left[MESSAGE_MAX_DEPTH + 1];
};

// `bytes` begin at the message. Returns 0 once scan->size is its size, -EAGAIN if more must come,
// -EDQUOT if it is too large or deep, or -EINVAL if it is not MessagePack.
int message_scan(struct message_scan *scan, const void *bytes, size_t size, size_t max_size,
		 struct error *err);

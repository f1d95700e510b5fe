// Haiku's ring: a header of `start` and `size`, then events that are never split.
// The writer works from private copies of the header, so no reader can mislead it.
#pragma once

#include <stdbool.h>

#include "protocol/profilerd_wire.h"

struct ring {
	struct system_profiler_buffer_header *header;
	size_t capacity;
	size_t start; // of the oldest unread byte; can equal the capacity
	size_t size; // unread bytes, with any dead tail after a BUFFER_END
};

// `area` is zeroed, and its size a multiple of 4.
void ring_init(struct ring *ring, void *area, size_t area_size);

// Appends the leading events of `events` that fit, and returns their size.
size_t ring_append(struct ring *ring, const void *events, size_t size);

// Frees the oldest `bytes`, which are at most ring->size.
void ring_release(struct ring *ring, size_t bytes);

// For readers: gives the events in a stretch of the ring. False if it has no such stretch.
bool ring_events(const void *area, size_t area_size, uint64_t start, uint64_t size,
		 struct profilerd_events *events_ret);

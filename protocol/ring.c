#include "protocol/ring.h"

#include <assert.h>
#include <string.h>

#include "base/macros.h"

void ring_init(struct ring *ring, void *area, size_t area_size)
{
	*ring = (struct ring){ .header = area, .capacity = area_size - sizeof(*ring->header) };
}

static void publish(const struct ring *ring)
{
	// The header is packed, but begins a page.
	uint64_t *start = __builtin_assume_aligned(ring->header, sizeof(*start)), *size = start + 1;
	// Release pairs with a reader's acquire of size: the events that it covers are whole.
	__atomic_store_n(start, ring->start, __ATOMIC_RELAXED);
	__atomic_store_n(size, ring->size, __ATOMIC_RELEASE);
}

// Copies the leading events that fit into `room` bytes at `offset`.
static size_t copy_events(struct ring *ring, size_t offset, size_t room, const uint8_t *events,
			  size_t size)
{
	if (size > room) {
		struct profilerd_events fitting = { .next = events, .left = room };
		while (profilerd_events_next(&fitting))
			;
		size = room - fitting.left;
	}
	memcpy((uint8_t *)(ring->header + 1) + offset, events, size);
	ring->size += size;
	return size;
}

size_t ring_append(struct ring *ring, const void *events, size_t size)
{
	size_t copied = 0;
	size_t end = ring->start + ring->size;
	if (end < ring->capacity) {
		copied = copy_events(ring, end, ring->capacity - end, events, size);
		end += copied;
		if (copied < size && end < ring->capacity) {
			struct system_profiler_event_header marker = {
				B_SYSTEM_PROFILER_BUFFER_END
			};
			memcpy((uint8_t *)(ring->header + 1) + end, &marker, sizeof(marker));
			ring->size = ring->capacity - ring->start;
			end = ring->capacity;
		}
	}
	if (copied < size)
		copied += copy_events(ring, end - ring->capacity, ring->capacity - ring->size,
				      (const uint8_t *)events + copied, size - copied);
	publish(ring);
	return copied;
}

void ring_release(struct ring *ring, size_t bytes)
{
	assert(bytes <= ring->size);
	ring->size -= bytes;
	ring->start += bytes;
	if (ring->start > ring->capacity)
		ring->start -= ring->capacity;
	publish(ring);
}

bool ring_events(const void *area, size_t area_size, uint64_t start, uint64_t size,
		 struct profilerd_events *events_ret)
{
	const uint8_t *data = (const uint8_t *)area + sizeof(struct system_profiler_buffer_header);
	size_t capacity = area_size - sizeof(struct system_profiler_buffer_header);
	if (start > capacity || size > capacity || start % 4 != 0)
		return false;
	size_t first = MIN(size, capacity - start);
	*events_ret = (struct profilerd_events){ data + start, first, data, size - first };
	return true;
}

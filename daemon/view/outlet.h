// Events on their way to one subscriber. They are staged in a queue, and go on from there in
// batches, to a ring or to the socket. What is staged is never dropped: the writer asks for room
// first, so it always knows exactly what the subscriber will have seen.
#pragma once

#include <string.h>

#include "base/macros.h"
#include "protocol/ring.h"

// In the order in which they are shed as the outlet fills.
enum event_class {
	CLASS_STACKS,
	CLASS_SCHEDULING, // with IO and snapshots
	CLASS_LIFE_CYCLE,
	CLASS_COUNT,
};

struct outlet {
	uint8_t *queue;
	size_t head, tail, allocated;
	size_t checkpoints[CLASS_COUNT]; // while `tail` is below one, its class has room
	struct ring ring; // has no header on the socket transport
	size_t capacity;
	size_t backlog; // bytes that may wait beyond the capacity
	size_t exempt; // the oldest unread bytes, which count against nothing
	bool failed; // out of memory: the stream is broken
};

// `area` is the ring's, or NULL for the socket transport. Returns 0 or -ENOMEM.
int outlet_init(struct outlet *outlet, void *area, size_t size);
void outlet_deinit(struct outlet *outlet);

void outlet_allow_backlog(struct outlet *outlet, size_t bytes);
// What is unread now takes no room from later events.
void outlet_exempt_unread(struct outlet *outlet);

// Moves what fits into the ring.
void outlet_flush(struct outlet *outlet);
// Frees the oldest bytes of the ring or, on the socket transport, of the queue.
void outlet_release(struct outlet *outlet, size_t bytes);
bool outlet_is_half_empty(const struct outlet *outlet);

bool outlet_find_room(struct outlet *outlet, enum event_class class);
void outlet_grow(struct outlet *outlet);

static inline size_t outlet_staged(const struct outlet *outlet)
{
	return outlet->tail - outlet->head;
}

static inline bool outlet_has_room(struct outlet *outlet, enum event_class class)
{
	return LIKELY(outlet->tail < outlet->checkpoints[class]) || outlet_find_room(outlet, class);
}

// Stages an event and returns its payload, zeroed, which is valid until the next call.
static inline void *outlet_stage(struct outlet *outlet, uint8_t event, uint8_t cpu, size_t size)
{
	size = ALIGN_UP(size, 4);
	size_t end = outlet->tail + sizeof(struct system_profiler_event_header) + size;
	if (UNLIKELY(end > outlet->allocated))
		outlet_grow(outlet);
	struct system_profiler_event_header *header = (void *)(outlet->queue + outlet->tail);
	outlet->tail += sizeof(*header) + size;
	*header = (struct system_profiler_event_header){ event, cpu, (uint16_t)size };
	return memset(header + 1, 0, size);
}

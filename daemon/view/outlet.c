#include "daemon/view/outlet.h"

#include <errno.h>
#include <stdlib.h>

// Small enough to stay in the processor's cache until it is copied.
#define BATCH_SIZE (16 * KIB)
// Holds a batch and the largest event.
#define QUEUE_SIZE (128 * KIB)

int outlet_init(struct outlet *outlet, void *area, size_t size)
{
	*outlet = (struct outlet){ .queue = malloc(QUEUE_SIZE),
				   .allocated = QUEUE_SIZE,
				   .capacity = size - sizeof(*outlet->ring.header) };
	if (area)
		ring_init(&outlet->ring, area, size);
	return outlet->queue ? 0 : -ENOMEM;
}

void outlet_deinit(struct outlet *outlet)
{
	free(outlet->queue);
}

static void forget_checkpoints(struct outlet *outlet)
{
	memset(outlet->checkpoints, 0, sizeof(outlet->checkpoints));
}

void outlet_allow_backlog(struct outlet *outlet, size_t bytes)
{
	outlet->backlog = bytes;
	forget_checkpoints(outlet);
}

void outlet_exempt_unread(struct outlet *outlet)
{
	outlet->exempt = outlet_staged(outlet) + outlet->ring.size;
}

static bool resize(struct outlet *outlet, size_t size)
{
	uint8_t *resized = realloc(outlet->queue, size);
	if (!resized)
		return false;
	outlet->queue = resized;
	outlet->allocated = size;
	return true;
}

void outlet_grow(struct outlet *outlet)
{
	size_t staged = outlet_staged(outlet);
	memmove(outlet->queue, outlet->queue + outlet->head, staged);
	outlet->head = 0;
	outlet->tail = staged;
	forget_checkpoints(outlet);

	size_t wanted = staged + staged / 2 + QUEUE_SIZE;
	if (wanted > outlet->allocated && !resize(outlet, wanted)) {
		outlet->failed = true;
		outlet->tail = outlet->exempt = 0;
	}
}

static void dequeue(struct outlet *outlet, size_t bytes)
{
	outlet->head += bytes;
	if (outlet->head < outlet->tail)
		return;
	outlet->head = outlet->tail = 0;
	forget_checkpoints(outlet);
	if (outlet->allocated > 8 * QUEUE_SIZE)
		resize(outlet, QUEUE_SIZE);
}

void outlet_flush(struct outlet *outlet)
{
	if (outlet->ring.header && outlet_staged(outlet))
		dequeue(outlet, ring_append(&outlet->ring, outlet->queue + outlet->head,
					    outlet_staged(outlet)));
}

void outlet_release(struct outlet *outlet, size_t bytes)
{
	outlet->exempt -= MIN(bytes, outlet->exempt);
	if (outlet->ring.header)
		ring_release(&outlet->ring, bytes);
	else
		dequeue(outlet, bytes);
	outlet_flush(outlet);
}

static size_t used(const struct outlet *outlet)
{
	return outlet_staged(outlet) + outlet->ring.size - outlet->exempt;
}

bool outlet_is_half_empty(const struct outlet *outlet)
{
	return used(outlet) <= (outlet->capacity + outlet->backlog) / 2;
}

bool outlet_find_room(struct outlet *outlet, enum event_class class)
{
	static const uint8_t sixteenths[CLASS_COUNT] = { 12, 15, 16 };
	outlet_flush(outlet);
	size_t limit = (outlet->capacity + outlet->backlog) / 16 * sixteenths[class];
	if (used(outlet) >= limit)
		return false;
	outlet->checkpoints[class] = outlet->tail + MIN(limit - used(outlet), BATCH_SIZE);
	return true;
}

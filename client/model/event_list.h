// A growing run of events that owns the requests and snapshots that they point to.
#pragma once

#include "base/array.h"
#include "client/model/event.h"

union event_detail {
	struct io_request io;
	struct profilerd_thread_snapshot thread_snapshot;
	struct profilerd_task_snapshot task_snapshot;
};

// Zeroed, it is empty.
struct event_list {
	ARRAY(struct event) events;
	ARRAY(union event_detail *) chunks; // details never move
	size_t detail_count;
	bool out_of_memory; // An addition failed.
};

void event_list_deinit(struct event_list *list);
void event_list_clear(struct event_list *list); // Keeps the memory.

static inline void event_list_add(struct event_list *list, struct event event)
{
	if (ARRAY_PUSH(&list->events, event) < 0)
		list->out_of_memory = true;
}

// Returns room for an event to point to, until the list is cleared; NULL when out of memory.
union event_detail *event_list_add_detail(struct event_list *list);

// Adds an event with a copy of what it points to.
void event_list_add_copy(struct event_list *list, struct event event);

static inline struct event_batch event_list_batch(const struct event_list *list, int64_t time)
{
	return (struct event_batch){ list->events.items, list->events.count, time };
}

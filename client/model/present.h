// Follows events to know what is going on: the state of each live thread, and the IO under way.
// Restated as events, that lets a reader begin in the middle of a stream.
#pragma once

#include "client/model/event_list.h"
#include "client/model/model.h"

struct present_thread {
	int64_t since;
	uint32_t wait_object, stack;
	uint16_t cpu;
	uint8_t state;
	bool alive;
};

// Zeroed, it is empty.
struct present {
	ARRAY(struct present_thread) threads; // by id, up to the capacity
	struct id_map requests; // by key
	bool out_of_memory;
};

void present_deinit(struct present *present); // Leaves it empty and usable.
void present_follow(struct present *present, const struct model *model, const struct event *events,
		    size_t count);

// Adds, at `time`, an EVENT_THREAD_STATE for each live thread and an EVENT_IO_BEGIN for each
// request, as far as `sets` (EVENTS_*) has them.
void present_restate(const struct present *present, int64_t time, uint32_t sets,
		     struct event_list *list);

// Adds an EVENT_THREAD_END for each live thread.
void present_end_threads(const struct present *present, int64_t time, struct event_list *list);

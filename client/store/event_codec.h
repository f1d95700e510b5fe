// Turns a run of events into a block, and back. Each block decodes on its own.
// An EVENT_LOSS is stored without its row, which its time finds again.
#pragma once

#include "client/model/event_list.h"
#include "client/store/columns.h"
#include "client/store/prediction.h"

#define BLOCK_MAX_EVENTS (1U << 21)

// Zeroed, it is empty. Its owner releases `columns`.
struct event_encoder {
	struct column_writer columns;
	size_t count;
	int64_t time; // of the latest event
	struct prediction prediction;
};

// Events come in time order. A lack of memory shows in events_pack().
void events_encode(struct event_encoder *encoder, const struct event *events, size_t count);

// Replaces `block` with the events so far, or with nothing, and starts anew. Gives 0 or -ENOMEM.
int events_pack(struct event_encoder *encoder, byte_buffer *block);

struct event_bounds {
	int64_t start_time, end_time; // both included
	struct id_limits limits;
};

// Replaces the list's events. `prediction` is room to work in. Returns 0, -ENOMEM, or -EBADMSG if
// the block is damaged or goes beyond the bounds.
int events_decode(const void *block, size_t size, const struct event_bounds *bounds,
		  struct prediction *prediction, struct event_list *list);

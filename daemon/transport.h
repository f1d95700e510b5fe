// Hands a subscription's events to its reader: as batches in a ring, or as maps on the socket.
#pragma once

#include "daemon/subscription.h"

// Call before the bridge delivers events.
void transport_prepare(struct subscription *subscription, int64_t now);

// When the reader is to get something: 0 for now, INT64_MAX if nothing is in sight.
int64_t transport_due_time(struct subscription *subscription);
bool transport_is_due(struct subscription *subscription, int64_t now);

// A `next_buffer` request, and its reply.
int transport_ask(struct subscription *subscription, uint64_t bytes_read, struct error *err);
struct next_buffer_reply transport_take_batch(struct subscription *subscription, int64_t now);

// Writes some of the waiting events, and after the last one `end`.
void transport_write_events(struct subscription *subscription, struct message_writer *writer);

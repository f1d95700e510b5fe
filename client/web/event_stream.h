// Server-sent events: the source's progress, its losses, and figures for each second.
#pragma once

#include "client/web/loopback.h"
#include "client/web/source.h"

// Zeroed, it has no listeners.
struct event_stream {
	ARRAY(struct listener *) listeners;
	int64_t period_start; // 0 before the first
	int64_t losses_told_until;
};

void event_stream_deinit(struct event_stream *stream);

// Keeps the request open. It gets the present progress at once.
void event_stream_add(struct event_stream *stream, struct source *source,
		      struct evhttp_request *request, bool wants_periods);

// Call it when the source has changed.
void event_stream_tell(struct event_stream *stream, struct source *source);

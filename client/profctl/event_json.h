// Writes the wire's events as JSON objects, from the table that describes them, with a name beside
// each id: "thread" is followed by "thread_name".
#pragma once

#include "client/model/decoder.h"
#include "client/text/json.h"

// Adds the event's fields to `object`, except frames. Returns it as json_put() does.
json_t *event_json_add(json_t *object, const struct system_profiler_event_header *event,
		       const struct decoder *decoder);

// Writes an object on one line: the time since `start_time`, the CPU, the event, and key=value.
void event_json_print_text(json_t *object, int64_t start_time, FILE *out);

// Writes a wire event as one line of text or JSON, from the table that describes it, with a name
// beside each id: "thread" is followed by "thread_name". A busy machine has a million events a
// second, so no tree of values is built.
#pragma once

#include "client/model/decoder.h"
#include "client/model/stack_text.h"

// Start with { is_json }. Its owner frees `text.items`.
struct line_writer {
	bool is_json, out_of_memory;
	text_buffer text; // has no NUL
};

// Appends all but the line's end: the time, the CPU, the event, and its fields except frames.
// `detail` is the record that came before the event, or NULL.
void line_begin(struct line_writer *writer, const struct system_profiler_event_header *event,
		const struct system_profiler_event_header *detail, const struct decoder *decoder);

// Appends the end. `stack` is folded text, or NULL.
void line_end(struct line_writer *writer, const char *stack);

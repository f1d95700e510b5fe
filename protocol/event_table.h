// The one description of every event and record. MessagePack, JSON and text all come from it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol/profilerd_records.h"

enum field_type {
	FIELD_INT,
	FIELD_UINT,
	FIELD_ADDRESS, // unsigned, and best shown in hexadecimal
	FIELD_BOOL,
	FIELD_STRING, // bytes from a process: not yet valid UTF-8
	FIELD_BYTES, // shown in hexadecimal
	FIELD_FRAMES, // an array of profilerd_address
	FIELD_STRUCT, // has `members`
};

// What an integer stands for, so that a reader can put a name beside it.
enum field_meaning {
	MEANS_NUMBER,
	MEANS_TIME,
	MEANS_TEAM,
	MEANS_THREAD,
	MEANS_WAIT_OBJECT,
	MEANS_DEVICE,
};

struct event_field {
	const char *name; // NULL ends a list
	enum field_type type;
	enum field_meaning meaning;
	uint16_t offset;
	uint16_t size; // 0 for a field that runs on to the end of the payload
	uint16_t skipped_strings; // that lie between `offset` and this string
	uint16_t
		companion_offset; // of a uint32_t: the length of FIELD_BYTES, or the `present` bits
	uint32_t present_bit; // nonzero if the field can be absent
	const struct event_field *members;
};

struct event_description {
	const char *name; // "thread_scheduled"
	uint32_t flag; // of the subscription that gets it; 0 for every subscription with details
	uint16_t minimum_size;
	const struct event_field *fields;
};

struct field_value {
	union {
		int64_t signed_number;
		uint64_t number;
	};
	const void *data; // a string, bytes or frames, inside the event
	size_t count; // of bytes or frames; a string has no NUL
};

// Returns NULL for an event that is unknown, or shorter than its struct. In any other, the fixed
// fields are safe to read; strings and arrays are read through event_field_read().
const struct event_description *event_describe(const struct system_profiler_event_header *event);

// Returns false if the field is absent. `base` is 0, or the offset of the enclosing FIELD_STRUCT.
bool event_field_read(const struct event_field *field, size_t base,
		      const struct system_profiler_event_header *event,
		      struct field_value *value_ret);

// Returns the string that lies `skipped` strings past `offset` in the payload, or "" if the payload
// ends first.
const char *event_string(const struct system_profiler_event_header *event, size_t offset,
			 unsigned skipped);

// Returns a USER_EVENT's enum profilerd_record_type, or 0.
static inline uint32_t event_record_type(const struct system_profiler_event_header *event)
{
	if (event->event != B_SYSTEM_PROFILER_USER_EVENT || event->size < sizeof(uint32_t))
		return 0;
	return *(const uint32_t *)profilerd_event_payload(event);
}

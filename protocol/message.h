// Requests and replies: MessagePack maps, written from structs and read into them by table.
#pragma once

#include <msgpack.h>
#include <stdbool.h>

#include "base/error.h"
#include "protocol/profilerd_control.h"
#include "protocol/profilerd_wire.h"

enum message_type {
	MESSAGE_UINT,
	MESSAGE_INT,
	MESSAGE_BOOL,
	MESSAGE_STRING, // const char *
	MESSAGE_PIDS, // const int32_t *, followed by a size_t that counts them
};

struct message_field {
	const char *key; // NULL ends a table
	enum message_type type;
	uint16_t offset, size;
};

#define MESSAGE_FIELD(key, type, structure, member)                                                \
	{                                                                                          \
		key, MESSAGE_##type, offsetof(structure, member), sizeof(((structure *)0)->member) \
	}

struct next_buffer_reply {
	uint64_t start, size, dropped;
	bool end;
};

extern const struct message_field options_fields[]; // struct profilerd_options
extern const struct message_field subscription_fields[]; // struct profilerd_subscription
extern const struct message_field status_fields[]; // struct profilerd_status
extern const struct message_field next_buffer_fields[]; // struct next_buffer_reply

// Writes maps back to back. It must not move after message_writer_init().
struct message_writer {
	msgpack_sbuffer buffer;
	msgpack_packer packer;
	bool failed; // ran out of memory
};

// A map being written. Its keys are counted as they come.
struct message_map {
	struct message_writer *writer;
	size_t count_offset;
};

void message_writer_init(struct message_writer *writer);
void message_writer_deinit(struct message_writer *writer);

struct message_map message_begin_map(struct message_writer *writer);
// Returns the packer, for the value.
msgpack_packer *message_put_key(struct message_map map, const char *key);
void message_put_uint(struct message_map map, const char *key, uint64_t value);
void message_put_bool(struct message_map map, const char *key, bool value);
void message_put_string(struct message_map map, const char *key, const char *value);
// Leaves out strings that are NULL and, with `skip_zeros`, numbers that are 0.
void message_put_struct(struct message_map map, const struct message_field *fields,
			const void *structure, bool skip_zeros);
// Writes an event as a map of its own. Unknown events are left out.
void message_put_event(struct message_writer *writer,
		       const struct system_profiler_event_header *event, uint32_t cpu);

// A map that has been read. Its zone holds whatever is read from it.
struct message {
	msgpack_zone *zone;
	msgpack_object map;
};

// `bytes` have passed message_scan(), and must last as long as the message.
int message_parse(struct message *message_ret, const void *bytes, size_t size, struct error *err);
void message_deinit(struct message *message); // Accepts a zeroed one.

// Returns NULL if the key is absent or nil.
const msgpack_object *message_find(const struct message *message, const char *key);
// Members whose keys are absent keep their values. A value of the wrong type is -EINVAL.
int message_get_struct(const struct message *message, const struct message_field *fields,
		       void *structure, struct error *err);

// A reply's `code` for a negative errno, and back.
const char *message_code_name(int code);
int message_code_from_name(const char *name);

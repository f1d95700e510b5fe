#include <stdio.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/text.h"
#include "protocol/event_table.h"
#include "protocol/message.h"

static int append(void *context, const char *bytes, size_t size)
{
	struct message_writer *writer = context;
	writer->failed |= msgpack_sbuffer_write(&writer->buffer, bytes, size) != 0;
	return 0;
}

void message_writer_init(struct message_writer *writer)
{
	*writer = (struct message_writer){ 0 };
	msgpack_packer_init(&writer->packer, writer, append);
}

void message_writer_deinit(struct message_writer *writer)
{
	msgpack_sbuffer_destroy(&writer->buffer);
	message_writer_init(writer);
}

struct message_map message_begin_map(struct message_writer *writer)
{
	append(writer, "\xde\0\0", 3); // a map with a 16-bit count, of which we use the low byte
	return (struct message_map){ writer, writer->buffer.size - 1 };
}

msgpack_packer *message_put_key(struct message_map map, const char *key)
{
	if (!map.writer->failed)
		map.writer->buffer.data[map.count_offset]++;
	msgpack_pack_str_with_body(&map.writer->packer, key, strlen(key));
	return &map.writer->packer;
}

void message_put_uint(struct message_map map, const char *key, uint64_t value)
{
	msgpack_pack_uint64(message_put_key(map, key), value);
}

void message_put_bool(struct message_map map, const char *key, bool value)
{
	(value ? msgpack_pack_true : msgpack_pack_false)(message_put_key(map, key));
}

static void put_text(struct message_map map, const char *key, const char *text, size_t length)
{
	AUTO_FREE char *clean = malloc(TEXT_CLEAN_SIZE(length));
	if (!clean) {
		map.writer->failed = true;
		return;
	}
	length = text_clean(clean, TEXT_CLEAN_SIZE(length), text, length, TEXT_UTF8);
	msgpack_pack_str_with_body(message_put_key(map, key), clean, length);
}

void message_put_string(struct message_map map, const char *key, const char *value)
{
	put_text(map, key, value, strlen(value));
}

static void put_pids(struct message_map map, const char *key, const int32_t *pids, size_t count)
{
	msgpack_packer *packer = message_put_key(map, key);
	msgpack_pack_array(packer, count);
	for (size_t i = 0; i < count; i++)
		msgpack_pack_int32(packer, pids[i]);
}

void message_put_struct(struct message_map map, const struct message_field *fields,
			const void *structure, bool skip_zeros)
{
	for (const struct message_field *field = fields; field->key; field++) {
		const void *member = (const char *)structure + field->offset;
		struct cursor cursor = cursor_over(member, field->size);
		int64_t number = field->type == MESSAGE_INT
					 ? cursor_int(&cursor, field->size)
					 : (int64_t)cursor_uint(&cursor, field->size);
		if (number == 0 && (skip_zeros || field->type >= MESSAGE_STRING))
			continue;
		switch (field->type) {
		case MESSAGE_UINT:
			message_put_uint(map, field->key, (uint64_t)number);
			break;
		case MESSAGE_INT:
			msgpack_pack_int64(message_put_key(map, field->key), number);
			break;
		case MESSAGE_BOOL:
			message_put_bool(map, field->key, number);
			break;
		case MESSAGE_STRING:
			message_put_string(map, field->key, *(const char *const *)member);
			break;
		case MESSAGE_PIDS:
			put_pids(map, field->key, *(const int32_t *const *)member,
				 ((const size_t *)member)[1]);
			break;
		}
	}
}

static int append_unchecked(void *context, const char *bytes, size_t size)
{
	char **end = context;
	memcpy(*end, bytes, size);
	*end += size;
	return 0;
}

static void pack_number(msgpack_packer *packer, struct field_value value, bool is_signed)
{
	if (is_signed)
		msgpack_pack_int64(packer, value.signed_number);
	else
		msgpack_pack_uint64(packer, value.number);
}

// Nearly every field of an event comes this way. With a packer of its own, all of it is inlined.
static __attribute__((flatten)) void put_event_number(struct message_map map, const char *key,
						      struct field_value value, bool is_signed)
{
	msgpack_sbuffer *buffer = &map.writer->buffer;
	size_t length = strlen(key);
	if (UNLIKELY(buffer->alloc - buffer->size < length + 16 || map.writer->failed)) {
		pack_number(message_put_key(map, key), value, is_signed);
		return;
	}
	char *end = buffer->data + buffer->size;
	msgpack_packer packer = { &end, append_unchecked };
	msgpack_pack_str_with_body(&packer, key, length);
	pack_number(&packer, value, is_signed);
	buffer->size = (size_t)(end - buffer->data);
	buffer->data[map.count_offset]++;
}

static void put_event_field(struct message_map map, const struct event_field *field, size_t base,
			    const struct system_profiler_event_header *event)
{
	struct field_value value;
	if (!event_field_read(field, base, event, &value))
		return;
	switch (field->type) {
	case FIELD_INT:
	case FIELD_UINT:
	case FIELD_ADDRESS:
		put_event_number(map, field->name, value, field->type == FIELD_INT);
		break;
	case FIELD_BOOL:
		message_put_bool(map, field->name, value.number);
		break;
	case FIELD_STRING:
		put_text(map, field->name, value.data, value.count);
		break;
	case FIELD_BYTES:
		msgpack_pack_str(message_put_key(map, field->name), 2 * value.count);
		for (size_t i = 0; i < value.count; i++) {
			char digits[3];
			snprintf(digits, sizeof(digits), "%02x", ((const uint8_t *)value.data)[i]);
			append(map.writer, digits, 2);
		}
		break;
	case FIELD_FRAMES:
		msgpack_pack_array(message_put_key(map, field->name), value.count);
		for (size_t i = 0; i < value.count; i++)
			msgpack_pack_uint64(&map.writer->packer,
					    ((const profilerd_address *)value.data)[i]);
		break;
	case FIELD_STRUCT:
		message_put_key(map, field->name);
		struct message_map inner = message_begin_map(map.writer);
		for (const struct event_field *member = field->members; member->name; member++)
			put_event_field(inner, member, field->offset, event);
		break;
	}
}

void message_put_event(struct message_writer *writer,
		       const struct system_profiler_event_header *event, uint32_t cpu)
{
	const struct event_description *description = event_describe(event);
	if (!description)
		return;
	struct message_map map = message_begin_map(writer);
	msgpack_pack_str_with_body(message_put_key(map, "event"), description->name,
				   strlen(description->name));
	put_event_number(map, "cpu", (struct field_value){ .number = cpu }, false);
	for (const struct event_field *field = description->fields; field->name; field++)
		put_event_field(map, field, 0, event);
}

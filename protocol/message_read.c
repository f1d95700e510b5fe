#include <inttypes.h>

#include "protocol/message.h"

#define ZONE_CHUNK_SIZE 1024

int message_parse(struct message *message_ret, const void *bytes, size_t size, struct error *err)
{
	*message_ret = (struct message){ .zone = msgpack_zone_new(ZONE_CHUNK_SIZE) };
	if (!message_ret->zone)
		return error_no_memory(err);
	if (msgpack_unpack(bytes, size, NULL, message_ret->zone, &message_ret->map) !=
		    MSGPACK_UNPACK_SUCCESS ||
	    message_ret->map.type != MSGPACK_OBJECT_MAP)
		return error_set(err, -EINVAL, "the message is not a MessagePack map");
	return 0;
}

void message_deinit(struct message *message)
{
	msgpack_zone_free(message->zone);
	*message = (struct message){ 0 };
}

const msgpack_object *message_find(const struct message *message, const char *key)
{
	size_t length = strlen(key);
	for (size_t i = 0; message->map.type == MSGPACK_OBJECT_MAP && i < message->map.via.map.size;
	     i++) {
		const msgpack_object_kv *pair = &message->map.via.map.ptr[i];
		if (pair->key.type == MSGPACK_OBJECT_STR && pair->key.via.str.size == length &&
		    memcmp(pair->key.via.str.ptr, key, length) == 0)
			return pair->val.type == MSGPACK_OBJECT_NIL ? NULL : &pair->val;
	}
	return NULL;
}

static int get_integer(const msgpack_object *value, const struct message_field *field, void *member,
		       struct error *err)
{
	bool is_signed = field->type == MESSAGE_INT;
	uint64_t largest = UINT64_MAX >> (64 - 8 * field->size + is_signed);
	int64_t smallest = is_signed ? -(int64_t)largest - 1 : 0;
	if (!(value->type == MSGPACK_OBJECT_POSITIVE_INTEGER && value->via.u64 <= largest) &&
	    !(value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER && value->via.i64 >= smallest))
		return error_set(err, -EINVAL, "'%s' takes integers from %" PRId64 " to %" PRIu64,
				 field->key, smallest, largest);
	memcpy(member, &value->via.u64, field->size);
	return 0;
}

static int get_string(msgpack_zone *zone, const msgpack_object *value, const char *key,
		      const char **string_ret, struct error *err)
{
	if (value->type != MSGPACK_OBJECT_STR || memchr(value->via.str.ptr, 0, value->via.str.size))
		return error_set(err, -EINVAL, "'%s' takes a string, without NUL bytes", key);
	char *copy = msgpack_zone_malloc(zone, value->via.str.size + 1);
	if (!copy)
		return error_no_memory(err);
	memcpy(copy, value->via.str.ptr, value->via.str.size);
	copy[value->via.str.size] = '\0';
	*string_ret = copy;
	return 0;
}

static int get_pids(msgpack_zone *zone, const msgpack_object *value, const char *key, void *member,
		    struct error *err)
{
	if (value->type != MSGPACK_OBJECT_ARRAY)
		return error_set(err, -EINVAL, "'%s' takes an array of integers", key);
	size_t count = value->via.array.size;
	int32_t *pids = msgpack_zone_malloc(zone, (count + 1) * sizeof(*pids));
	if (!pids)
		return error_no_memory(err);
	const struct message_field element = { key, MESSAGE_INT, 0, sizeof(*pids) };
	for (size_t i = 0; i < count; i++)
		if (get_integer(&value->via.array.ptr[i], &element, &pids[i], err) < 0)
			return -EINVAL;
	*(const int32_t **)member = pids;
	((size_t *)member)[1] = count;
	return 0;
}

static int get_field(msgpack_zone *zone, const msgpack_object *value,
		     const struct message_field *field, void *member, struct error *err)
{
	switch (field->type) {
	case MESSAGE_BOOL:
		if (value->type != MSGPACK_OBJECT_BOOLEAN)
			return error_set(err, -EINVAL, "'%s' takes true or false", field->key);
		*(bool *)member = value->via.boolean;
		return 0;
	case MESSAGE_STRING:
		return get_string(zone, value, field->key, member, err);
	case MESSAGE_PIDS:
		return get_pids(zone, value, field->key, member, err);
	default:
		return get_integer(value, field, member, err);
	}
}

int message_get_struct(const struct message *message, const struct message_field *fields,
		       void *structure, struct error *err)
{
	for (const struct message_field *field = fields; field->key; field++) {
		const msgpack_object *value = message_find(message, field->key);
		int result = value ? get_field(message->zone, value, field,
					       (char *)structure + field->offset, err)
				   : 0;
		if (result < 0)
			return result;
	}
	return 0;
}

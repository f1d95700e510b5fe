#include "protocol/message_scan.h"

#include <stdbool.h>

// How a value goes on after its first byte.
struct format {
	uint8_t length_size; // of a big-endian length that follows
	uint8_t fixed_size; // of further bytes
	uint8_t values_per_length; // 0 if the length counts bytes, 1 for an array, 2 for a map
	uint8_t length; // where the first byte holds it
};

static struct format format_of(uint8_t first)
{
	static const struct format from_0xc0[32] = {
		[0x04] = { 1 }, { 2 },	     { 4 }, // bin
		{ 1, 1 },	{ 2, 1 },    { 4, 1 }, // ext
		{ 0, 4 },	{ 0, 8 }, // float
		{ 0, 1 },	{ 0, 2 },    { 0, 4 }, { 0, 8 }, // uint
		{ 0, 1 },	{ 0, 2 },    { 0, 4 }, { 0, 8 }, // int
		{ 0, 2 },	{ 0, 3 },    { 0, 5 }, { 0, 9 }, { 0, 17 }, // fixext
		{ 1 },		{ 2 },	     { 4 }, // str
		{ 2, 0, 1 },	{ 4, 0, 1 }, // array
		{ 2, 0, 2 },	{ 4, 0, 2 }, // map
	};
	if (first < 0x80 || first >= 0xe0)
		return (struct format){ 0 };
	if (first < 0xa0)
		return (struct format){ .values_per_length = first < 0x90 ? 2 : 1,
					.length = first & 0xf };
	if (first < 0xc0)
		return (struct format){ .length = first & 0x1f };
	return from_0xc0[first - 0xc0];
}

int message_scan(struct message_scan *scan, const void *bytes, size_t size, size_t max_size,
		 struct error *err)
{
	while (scan->size == 0 || scan->depth > 0) {
		if (scan->size >= size)
			return -EAGAIN;
		const uint8_t *value = (const uint8_t *)bytes + scan->size;
		if (value[0] == 0xc1)
			return error_set(err, -EINVAL, "the message is not MessagePack");
		struct format format = format_of(value[0]);
		if (scan->size + 1 + format.length_size > size)
			return -EAGAIN;
		uint64_t length = format.length;
		for (size_t i = 1; i <= format.length_size; i++)
			length = length << 8 | value[i];

		uint64_t values = length * format.values_per_length;
		uint64_t end = scan->size + 1 + format.length_size + format.fixed_size +
			       (format.values_per_length ? 0 : length);
		if (end + values > max_size)
			return error_set(err, -EDQUOT, "the message is larger than %zu KiB",
					 max_size / KIB);
		if (format.values_per_length && scan->depth == MESSAGE_MAX_DEPTH)
			return error_set(err, -EDQUOT, "the message is nested more than %d deep",
					 MESSAGE_MAX_DEPTH);

		scan->size = end;
		scan->values_left[scan->depth]--;
		if (values)
			scan->values_left[++scan->depth] = values;
		while (scan->depth > 0 && scan->values_left[scan->depth] == 0)
			scan->depth--;
	}
	return scan->size > size ? -EAGAIN : 0;
}

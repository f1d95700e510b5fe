// Reads untrusted little-endian bytes. A read past the end gives 0 or NULL and sets `failed`,
// which stays set, so a parser can check once after a run of reads.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *next;
	size_t left;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ .next = bytes, .left = size };
}

// Returns the next `size` bytes, in place, and steps over them.
static inline const void *cursor_take(struct cursor *cursor, size_t size)
{
	if (size > cursor->left) {
		cursor->left = 0;
		cursor->failed = true;
		return NULL;
	}
	const uint8_t *bytes = cursor->next;
	if (size)
		cursor->next += size;
	cursor->left -= size;
	return bytes;
}

// Reads an unsigned integer of 1 to 8 bytes.
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	const void *bytes = cursor_take(cursor, size);
	// A copy of a known size is one load.
	if (bytes && size == 8)
		memcpy(&value, bytes, 8);
	else if (bytes && size == 4)
		memcpy(&value, bytes, 4);
	else if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline int64_t cursor_int(struct cursor *cursor, size_t size)
{
	size_t unused_bits = (64 - 8 * size) % 64;
	return (int64_t)(cursor_uint(cursor, size) << unused_bits) >> unused_bits;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = cursor_uint(cursor, 1);
		value |= (byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift + 7 < 64)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	cursor->failed = true;
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	return (int64_t)cursor_leb128(cursor, true);
}

// Returns a NUL-terminated string, in place.
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length = cursor->left ? strnlen((const char *)cursor->next, cursor->left) : 0;
	return cursor_take(cursor, length + 1);
}

// ClickHouse's RowBinary: little-endian numbers, and strings and arrays led by their length.
#pragma once

#include "base/cursor.h"
#include "client/analysis/keyed.h"
#include "client/import/span.h"

typedef ARRAY(uint8_t) byte_buffer;

static inline void put_bytes(byte_buffer *out, const void *bytes, size_t size)
{
	ARRAY_APPEND(out, bytes, size);
}

static inline void put_uint(byte_buffer *out, uint64_t value, size_t size)
{
	put_bytes(out, &value, size);
}

static inline void put_length(byte_buffer *out, uint64_t length)
{
	for (; length >= 0x80; length >>= 7)
		put_uint(out, length | 0x80, 1);
	put_uint(out, length, 1);
}

static inline void put_string(byte_buffer *out, const char *text)
{
	put_length(out, strlen(text));
	put_bytes(out, text, strlen(text));
}

// Gives an empty string past the end.
static inline struct span take_string(struct cursor *in)
{
	uint64_t length = cursor_uleb(in);
	const char *start = cursor_take(in, length);
	static const char nothing[] = "";
	return start ? (struct span){ start, start + length } : (struct span){ nothing, nothing };
}

static inline double take_real(struct cursor *in)
{
	uint64_t bits = cursor_uint(in, sizeof(bits));
	double real;
	memcpy(&real, &bits, sizeof(real));
	return real;
}

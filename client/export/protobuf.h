// Encodes protocol buffers. Our formats need only varints and length-delimited fields.
#pragma once

#include <stdio.h>
#include <string.h>

#include "client/analysis/keyed.h"

#define VARINT_BYTES_MAX 10

// Start with { 0 }. Its owner frees `items`.
typedef ARRAY(uint8_t) protobuf;

// Appends a bare number: an element of a packed field.
static inline void protobuf_varint(protobuf *message, uint64_t value)
{
	must(ARRAY_RESERVE(message, message->count + VARINT_BYTES_MAX));
	uint8_t *next = message->items + message->count;
	for (; value >= 0x80; value >>= 7)
		*next++ = (uint8_t)(value | 0x80);
	*next++ = (uint8_t)value;
	message->count = (size_t)(next - message->items);
}

static inline void protobuf_number(protobuf *message, unsigned field, int64_t value)
{
	protobuf_varint(message, field << 3);
	protobuf_varint(message, (uint64_t)value);
}

void protobuf_bytes(protobuf *message, unsigned field, const void *bytes, size_t size);

static inline void protobuf_text(protobuf *message, unsigned field, const char *text)
{
	protobuf_bytes(message, field, text, strlen(text));
}

// Writes what the following statement appends as one field: a message, or packed numbers.
#define PROTOBUF_NESTED(message, field) \
	PROTOBUF_NESTED_AT(message, field, PROTOBUF_JOIN(start_, __COUNTER__))

#define PROTOBUF_JOIN(a, b) PROTOBUF_PASTE(a, b)
#define PROTOBUF_PASTE(a, b) a##b
#define PROTOBUF_NESTED_AT(message, field, start)                     \
	for (size_t(start) = protobuf_begin(message, field); (start); \
	     protobuf_end(message, start), (start) = 0)

size_t protobuf_begin(protobuf *message, unsigned field);
void protobuf_end(protobuf *message, size_t start);

// Writes the fields so far, and forgets them.
void protobuf_flush(protobuf *message, FILE *out);

#include "client/export/protobuf.h"

#define LENGTH_DELIMITED 2

void protobuf_bytes(protobuf *message, unsigned field, const void *bytes, size_t size)
{
	protobuf_varint(message, field << 3 | LENGTH_DELIMITED);
	protobuf_varint(message, size);
	ARRAY_APPEND(message, bytes, size);
}

// Leaves one byte for the length, which is enough for most.
size_t protobuf_begin(protobuf *message, unsigned field)
{
	protobuf_varint(message, field << 3 | LENGTH_DELIMITED);
	protobuf_varint(message, 0);
	return message->count;
}

void protobuf_end(protobuf *message, size_t start)
{
	size_t size = message->count - start, extra = 0;
	for (size_t rest = size >> 7; rest; rest >>= 7)
		extra++;
	must(ARRAY_RESERVE(message, message->count + VARINT_BYTES_MAX));
	if (extra)
		memmove(message->items + start + extra, message->items + start, size);
	message->count = start - 1;
	protobuf_varint(message, size);
	message->count += size;
}

void protobuf_flush(protobuf *message, FILE *out)
{
	if (message->count)
		fwrite(message->items, 1, message->count, out);
	message->count = 0;
}

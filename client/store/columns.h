// The inside of a block: columns of bytes, each holding one field of many rows, so that like
// values lie together and compress well. docs/recordings.md describes the format.
#pragma once

#include <zstd.h>

#include "base/cursor.h"
#include "base/macros.h"
#include "client/model/model.h"

#define COLUMNS_MAX 96
#define BLOCK_MAX_SIZE (64 * MIB) // decompressed

// Stored times lie within this distance of zero, so that sums and differences cannot overflow.
#define TIME_LIMIT ((int64_t)1 << 61)

typedef ARRAY(uint8_t) byte_buffer;

// Zeroed, it is empty.
struct column_writer {
	byte_buffer columns[COLUMNS_MAX];
	uint64_t previous[COLUMNS_MAX]; // for differences
	bool out_of_memory;
};

struct column_reader {
	struct cursor columns[COLUMNS_MAX];
	uint64_t previous[COLUMNS_MAX];
};

enum stored_coding {
	STORED_END, // of a list
	STORED_PLAIN,
	STORED_DELTA, // from the row before
	STORED_TIME, // the same; within TIME_LIMIT, or TIME_NEVER
	STORED_AGE, // a time, counted back from that of its event
	STORED_STRING,
};

// One member of a struct, which gets one column.
struct stored_field {
	enum stored_coding coding;
	uint16_t offset, size;
	bool is_id;
	enum model_table table; // that an id refers to
	uint32_t limit; // if not 0, values lie below it
};

#define STORED(type, member, how, ...)                                                         \
	{                                                                                      \
		STORED_##how, offsetof(type, member), sizeof(((type *)0)->member), __VA_ARGS__ \
	}
#define STORED_ID(type, member, how, of) STORED(type, member, how, true, MODEL_##of)

// How many rows each table has: what ids are checked against.
struct id_limits {
	uint32_t rows[MODEL_TABLE_COUNT];
	uint32_t cpus;
};

static inline uint64_t zigzag(uint64_t difference)
{
	return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
	return number >> 1 ^ -(number & 1);
}

#define NUMBER_MAX_SIZE 10

// For both, the caller has reserved the room.
static inline void put_number(uint8_t **end, uint64_t number)
{
	uint8_t *at = *end;
	for (; UNLIKELY(number >= 0x80); number >>= 7)
		*at++ = (uint8_t)number | 0x80;
	*at++ = (uint8_t)number;
	*end = at;
}

static inline void buffer_put_number(byte_buffer *buffer, uint64_t number)
{
	uint8_t *end = buffer->items + buffer->count;
	put_number(&end, number);
	buffer->count = (size_t)(end - buffer->items);
}

static inline uint8_t column_get_byte(struct cursor *column)
{
	if (UNLIKELY(!column->left)) {
		column->failed = true;
		return 0;
	}
	column->left--;
	return *column->next++;
}

static inline uint64_t column_get_number(struct cursor *column)
{
	return LIKELY(column->left && *column->next < 0x80) ? column_get_byte(column)
							    : cursor_uleb(column);
}

void column_writer_deinit(struct column_writer *writer);
size_t column_writer_size(const struct column_writer *writer);
void column_put_number(struct column_writer *writer, size_t column, uint64_t number);

// Each field goes to the next column from `column` on. `time` is what STORED_AGE counts from.
void columns_put_fields(struct column_writer *writer, size_t column,
			const struct stored_field *fields, const void *row, int64_t time);

// Replaces `block` with the columns, and empties them. Returns 0 or -ENOMEM.
int columns_pack(struct column_writer *writer, byte_buffer *block);

// The reader points into `block`. Returns false if that is damaged.
bool columns_unpack(struct column_reader *reader, const void *block, size_t size);

// Strings point into the block. Check the row with fields_are_valid() before using it.
void columns_get_fields(struct column_reader *reader, size_t column,
			const struct stored_field *fields, void *row, int64_t time);
bool fields_are_valid(const struct stored_field *fields, const void *row,
		      const struct id_limits *limits);

// Whether every column was read to its end, and no further.
bool columns_all_read(const struct column_reader *reader);

// Both replace the contents of their last argument, and return 0 or -ENOMEM. The second returns
// -EBADMSG for a damaged block, and for one past BLOCK_MAX_SIZE.
int block_compress(ZSTD_CCtx *context, int level, const byte_buffer *block, byte_buffer *stored);
int block_decompress(ZSTD_DCtx *context, const void *stored, size_t size, byte_buffer *block);

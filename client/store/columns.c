#include "client/store/columns.h"

// A column this long repays entropy tables of its own.
#define OWN_TABLES_SIZE 200

void column_writer_deinit(struct column_writer *writer)
{
	for (size_t i = 0; i < COLUMNS_MAX; i++)
		free(writer->columns[i].items);
}

size_t column_writer_size(const struct column_writer *writer)
{
	size_t size = 0;
	for (size_t i = 0; i < COLUMNS_MAX; i++)
		size += writer->columns[i].count;
	return size;
}

void column_put_number(struct column_writer *writer, size_t column, uint64_t number)
{
	byte_buffer *buffer = &writer->columns[column];
	if (ARRAY_RESERVE(buffer, buffer->count + NUMBER_MAX_SIZE) < 0)
		writer->out_of_memory = true;
	else
		buffer_put_number(buffer, number);
}

static void put_string(struct column_writer *writer, size_t column, const char *text)
{
	byte_buffer *buffer = &writer->columns[column];
	size_t size = strlen(text) + 1;
	if (ARRAY_RESERVE(buffer, buffer->count + size) < 0) {
		writer->out_of_memory = true;
		return;
	}
	memcpy(buffer->items + buffer->count, text, size);
	buffer->count += size;
}

// Copies of a constant size need no call.
static uint64_t field_get(const struct stored_field *field, const void *row)
{
	const uint8_t *at = (const uint8_t *)row + field->offset;
	uint64_t value = 0;
	if (field->size == 4)
		memcpy(&value, at, 4);
	else if (field->size == 8)
		memcpy(&value, at, 8);
	else
		value = field->size == 2 ? at[0] | at[1] << 8 : at[0];
	return value;
}

static void field_set(const struct stored_field *field, void *row, uint64_t value)
{
	uint8_t *at = (uint8_t *)row + field->offset;
	if (field->size == 4)
		memcpy(at, &value, 4);
	else if (field->size == 8)
		memcpy(at, &value, 8);
	else
		memcpy(at, &value, field->size);
}

void columns_put_fields(struct column_writer *writer, size_t column,
			const struct stored_field *fields, const void *row, int64_t time)
{
	for (const struct stored_field *field = fields; field->coding; field++, column++) {
		uint64_t value = field_get(field, row);
		if (field->coding == STORED_STRING)
			put_string(writer, column, (const char *)(uintptr_t)value);
		else if (field->coding == STORED_PLAIN)
			column_put_number(writer, column, value);
		else if (field->coding == STORED_AGE)
			column_put_number(writer, column, (uint64_t)time - value);
		else
			column_put_number(writer, column, zigzag(value - writer->previous[column]));
		writer->previous[column] = value;
	}
}

void columns_get_fields(struct column_reader *reader, size_t column,
			const struct stored_field *fields, void *row, int64_t time)
{
	for (const struct stored_field *field = fields; field->coding; field++, column++) {
		struct cursor *cursor = &reader->columns[column];
		uint64_t value;
		if (field->coding == STORED_STRING)
			value = (uintptr_t)cursor_string(cursor);
		else if (field->coding == STORED_PLAIN)
			value = column_get_number(cursor);
		else if (field->coding == STORED_AGE)
			value = (uint64_t)time - column_get_number(cursor);
		else
			value = reader->previous[column] += unzigzag(column_get_number(cursor));
		field_set(field, row, value);
	}
}

bool fields_are_valid(const struct stored_field *fields, const void *row,
		      const struct id_limits *limits)
{
	for (const struct stored_field *field = fields; field->coding; field++) {
		uint64_t value = field_get(field, row);
		bool is_time = field->coding == STORED_AGE ||
			       (field->coding == STORED_TIME && value != TIME_NEVER);
		if ((field->is_id && value >= limits->rows[field->table]) ||
		    (field->limit && value >= field->limit) ||
		    (is_time && value + TIME_LIMIT > 2 * TIME_LIMIT))
			return false;
	}
	return true;
}

int columns_pack(struct column_writer *writer, byte_buffer *block)
{
	size_t count = COLUMNS_MAX;
	while (count && !writer->columns[count - 1].count)
		count--;
	block->count = 0;
	if (writer->out_of_memory ||
	    ARRAY_RESERVE(block, column_writer_size(writer) + (count + 1) * NUMBER_MAX_SIZE) < 0)
		return -ENOMEM;

	buffer_put_number(block, count);
	for (size_t i = 0; i < count; i++)
		buffer_put_number(block, writer->columns[i].count);
	for (byte_buffer *column = writer->columns; column < writer->columns + count; column++) {
		if (column->count)
			memcpy(block->items + block->count, column->items, column->count);
		block->count += TAKE(column->count, 0);
	}
	memset(writer->previous, 0, sizeof(writer->previous));
	return 0;
}

bool columns_unpack(struct column_reader *reader, const void *block, size_t size)
{
	*reader = (struct column_reader){ 0 };
	struct cursor bytes = cursor_over(block, size);
	uint64_t count = cursor_uleb(&bytes);
	if (count > COLUMNS_MAX)
		return false;
	for (size_t i = 0; i < count; i++)
		reader->columns[i].left = cursor_uleb(&bytes);
	for (size_t i = 0; i < count; i++)
		reader->columns[i].next = cursor_take(&bytes, reader->columns[i].left);
	return !bytes.failed && !bytes.left;
}

bool columns_all_read(const struct column_reader *reader)
{
	for (size_t i = 0; i < COLUMNS_MAX; i++)
		if (reader->columns[i].left || reader->columns[i].failed)
			return false;
	return true;
}

int block_compress(ZSTD_CCtx *context, int level, const byte_buffer *block, byte_buffer *stored)
{
	struct column_reader layout;
	if (!columns_unpack(&layout, block->items, block->count) ||
	    ARRAY_RESERVE(stored, ZSTD_compressBound(block->count) + 8 * COLUMNS_MAX) < 0)
		return -ENOMEM;
	ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setPledgedSrcSize(context, block->count);

	ZSTD_outBuffer out = { stored->items, stored->capacity, 0 };
	ZSTD_inBuffer in = { block->items, 0, 0 };
	for (size_t i = 0; i < COLUMNS_MAX; i++) {
		const struct cursor *column = &layout.columns[i];
		if (column->left < OWN_TABLES_SIZE)
			continue;
		in.size = (size_t)(column->next - block->items) + column->left;
		if (in.size < block->count &&
		    ZSTD_compressStream2(context, &out, &in, ZSTD_e_flush))
			return -ENOMEM;
	}
	in.size = block->count;
	if (ZSTD_compressStream2(context, &out, &in, ZSTD_e_end))
		return -ENOMEM;
	stored->count = out.pos;
	return 0;
}

int block_decompress(ZSTD_DCtx *context, const void *stored, size_t size, byte_buffer *block)
{
	unsigned long long wanted = ZSTD_getFrameContentSize(stored, size);
	if (wanted > BLOCK_MAX_SIZE)
		return -EBADMSG;
	if (ARRAY_RESERVE(block, wanted) < 0)
		return -ENOMEM;
	block->count = wanted;
	return ZSTD_decompressDCtx(context, block->items, wanted, stored, size) == wanted
		       ? 0
		       : -EBADMSG;
}

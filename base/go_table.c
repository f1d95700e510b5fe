#include "base/go_table.h"

#include "base/cursor.h"

#define HEADER_SIZE 8
#define NO_FUNCTION_DATA UINT32_MAX

// The 32-bit fields of runtime._func that follow its entry point.
enum {
	FIELD_NAME = 0,
	FIELD_STACK_SIZES = 3,
	FIELD_FILES,
	FIELD_LINES,
	FIELD_TABLE_COUNT,
	FIELD_UNIT,
};

enum {
	TABLE_INLINE_INDEX = 2,
	DATA_INLINE_TREE = 3
};

static struct cursor cursor_at(const struct bytes *bytes, uint64_t offset)
{
	struct cursor cursor = cursor_over(bytes->data, bytes->size);
	cursor_take(&cursor, offset);
	return cursor;
}

// Gives 0 outside the bytes.
static uint64_t number_at(const struct bytes *bytes, uint64_t offset, size_t size)
{
	struct cursor cursor = cursor_at(bytes, offset);
	return cursor_uint(&cursor, size);
}

enum go_version go_table_version(const uint8_t *header, size_t size)
{
	if (size < HEADER_SIZE || memcmp(header + 1, "\xff\xff\xff\0\0", 5) != 0 ||
	    (header[6] != 1 && header[6] != 2 && header[6] != 4) ||
	    (header[7] != 4 && header[7] != 8))
		return GO_NONE;
	switch (header[0]) {
	case 0xfb:
		return GO_1_2;
	case 0xfa:
		return GO_1_16;
	case 0xf0:
		return GO_1_18;
	case 0xf1:
		return GO_1_20;
	default:
		return GO_NONE;
	}
}

// The size of an entry point, and of an offset in the index.
static size_t entry_size(const struct go_table *table)
{
	return table->version >= GO_1_18 ? 4 : table->word_size;
}

static void read_header(struct go_table *table)
{
	size_t word = table->word_size;
	struct cursor header = cursor_at(&table->bytes, HEADER_SIZE);
	table->function_count = cursor_uint(&header, word);
	if (table->version == GO_1_2) {
		table->index = HEADER_SIZE + word;
		table->files = number_at(&table->bytes,
					 table->index + (2 * table->function_count + 1) * word, 4);
		return;
	}
	cursor_take(&header, word); // the number of files
	if (table->version >= GO_1_18)
		table->text_start = cursor_uint(&header, word);
	table->names = cursor_uint(&header, word);
	table->units = cursor_uint(&header, word);
	table->files = cursor_uint(&header, word);
	table->values = cursor_uint(&header, word);
	table->functions = table->index = cursor_uint(&header, word);
}

bool go_table_init(struct go_table *table, struct bytes bytes)
{
	*table = (struct go_table){ .bytes = bytes,
				    .version = go_table_version(bytes.data, bytes.size) };
	if (table->version != GO_NONE) {
		table->instruction_size = bytes.data[6];
		table->word_size = bytes.data[7];
		read_header(table);
		if (table->function_count && table->index < bytes.size &&
		    table->function_count <
			    (bytes.size - table->index) / (2 * entry_size(table)) + 1)
			return true;
	}
	go_table_deinit(table);
	return false;
}

void go_table_deinit(struct go_table *table)
{
	bytes_free(&table->bytes);
	*table = (struct go_table){ 0 };
}

static uint64_t entry_of(const struct go_table *table, uint64_t function)
{
	size_t size = entry_size(table);
	uint64_t entry = number_at(&table->bytes, table->index + 2 * function * size, size);
	return table->version >= GO_1_18 ? table->text_start + entry : entry;
}

// It holds the function's flags, and counts its data.
static uint64_t last_fixed_field(const struct go_table *table)
{
	return FIELD_UNIT + (table->version >= GO_1_20 ? 2 : 1);
}

static uint32_t field(const struct go_table *table, const struct go_function *function,
		      uint64_t index)
{
	return (uint32_t)number_at(&table->bytes, function->fields + 4 * index, 4);
}

// Evaluates a list of (change of value, length of code) pairs. Gives -1 where it has no value.
static int32_t value_at(const struct go_table *table, uint32_t list, uint64_t code_offset)
{
	struct cursor cursor = cursor_at(&table->bytes, table->values + list);
	uint32_t value = UINT32_MAX;
	for (uint64_t end = 0; list && !cursor.failed;) {
		uint32_t change = (uint32_t)cursor_uleb(&cursor);
		if (!change && end)
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		uint64_t length = (uint32_t)cursor_uleb(&cursor) * table->instruction_size;
		if (!change && !length)
			break;
		end += length;
		if (code_offset < end)
			return (int32_t)value;
	}
	return -1;
}

static const char *name_at(const struct go_table *table, uint32_t name)
{
	return bytes_string(&table->bytes, table->names + name);
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	size_t size = entry_size(table);
	uint64_t record = number_at(&table->bytes, table->index + (2 * index + 1) * size, size);
	*ret = (struct go_function){ .entry = entry_of(table, index),
				     .end = entry_of(table, index + 1),
				     .fields = table->functions + record + size };
	ret->name = name_at(table, field(table, ret, FIELD_NAME));
	if (table->version >= GO_1_16)
		ret->flags = (uint8_t)(field(table, ret, last_fixed_field(table)) >> 8);
	return field(table, ret, FIELD_STACK_SIZES);
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	// The index ends with one more entry: the end of the last function.
	uint64_t low = 0, high = table->function_count;
	if (!high || address < entry_of(table, low) || address >= entry_of(table, high))
		return false;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (entry_of(table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	// The index runs on over padding, and over C code that the linker put in between.
	return go_table_function(table, low, ret) && go_table_frame_size(table, ret, address) >= 0;
}

int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
			    uint64_t address)
{
	return value_at(table, field(table, function, FIELD_STACK_SIZES),
			address - function->entry);
}

struct go_place go_table_place(const struct go_table *table, const struct go_function *function,
			       uint64_t address)
{
	const struct bytes *bytes = &table->bytes;
	uint64_t code_offset = address - function->entry;
	int32_t file = value_at(table, field(table, function, FIELD_FILES), code_offset);
	int32_t line = value_at(table, field(table, function, FIELD_LINES), code_offset);
	uint64_t path = UINT64_MAX;
	if (file >= 0 && table->version == GO_1_2) {
		path = number_at(bytes, table->files + 4 * (uint64_t)file, 4);
	} else if (file >= 0) {
		uint64_t slot = field(table, function, FIELD_UNIT) + (uint64_t)file;
		path = table->files + number_at(bytes, table->units + 4 * slot, 4);
	}
	return (struct go_place){ bytes_string(bytes, path), line > 0 ? (uint32_t)line : 0 };
}

bool go_table_inlined_call(const struct go_table *table, const struct bytes *function_data,
			   const struct go_function *function, uint64_t address,
			   struct go_inlined_call *call_ret)
{
	// After the fixed fields, whose last byte counts the data, come tables and then data.
	uint64_t tables = last_fixed_field(table) + 1;
	uint32_t table_count = field(table, function, FIELD_TABLE_COUNT);
	uint32_t data_count = field(table, function, tables - 1) >> 24;
	if (table->version < GO_1_18 || table_count <= TABLE_INLINE_INDEX ||
	    data_count <= DATA_INLINE_TREE)
		return false;
	uint32_t tree = field(table, function, tables + table_count + DATA_INLINE_TREE);
	int32_t index = value_at(table, field(table, function, tables + TABLE_INLINE_INDEX),
				 address - function->entry);
	if (tree == NO_FUNCTION_DATA || index < 0)
		return false;

	// runtime.inlinedCall lost its file and line in Go 1.20.
	bool is_new = table->version >= GO_1_20;
	size_t call_size = is_new ? 16 : 20, name_offset = is_new ? 4 : 12;
	struct cursor call =
		cursor_at(function_data, tree + (uint64_t)index * call_size + name_offset);
	call_ret->name = name_at(table, (uint32_t)cursor_uint(&call, 4));
	call_ret->caller_address = function->entry + cursor_uint(&call, 4);
	return !call.failed;
}

// Reads pclntab, the table that Go's runtime prints tracebacks from, and that stripping therefore
// leaves in place. Knows every layout since Go 1.2; inlined frames need Go 1.18 or later.
#pragma once

#include "base/bytes.h"

enum go_version {
	GO_NONE,
	GO_1_2,
	GO_1_16,
	GO_1_18,
	GO_1_20
};

// A zeroed table is empty.
struct go_table {
	struct bytes bytes;
	// From Go 1.18, functions are placed relative to the start of Go's code, and their inlined
	// calls relative to the symbol go:func.*. Whoever has the program sets these.
	uint64_t text_start, function_data;

	enum go_version version;
	size_t instruction_size, word_size;
	uint64_t function_count;
	uint64_t names, units, files, values, functions, index; // offsets of the table's parts
};

enum {
	GO_FUNCTION_WRITES_SP = 0x2, // in ways that its frame sizes do not show
};

// Strings point into the table, and are empty where it is damaged.
struct go_function {
	const char *name;
	uint64_t entry, end; // with the padding that follows
	uint8_t flags; // from Go 1.17
	uint64_t fields; // an offset in the table
};

struct go_place {
	const char *file;
	uint32_t line;
};

struct go_inlined_call {
	const char *name;
	uint64_t caller_address; // of an instruction that has the call's place
};

// Gives the version of a table that begins with these bytes.
enum go_version go_table_version(const uint8_t *header, size_t size);

// Takes `bytes` over. Returns false, and leaves the table empty, if they are no pclntab.
bool go_table_init(struct go_table *table, struct bytes bytes);
void go_table_deinit(struct go_table *table);

// These return false for what is not Go code. `index` is below function_count.
bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret);

// How far the stack pointer has moved since the function's entry, or -1.
int32_t go_table_frame_size(const struct go_table *table, const struct go_function *function,
			    uint64_t address);

struct go_place go_table_place(const struct go_table *table, const struct go_function *function,
			       uint64_t address);

// Finds the innermost inlined call at `address`. `function_data` holds the bytes from go:func.* on.
bool go_table_inlined_call(const struct go_table *table, const struct bytes *function_data,
			   const struct go_function *function, uint64_t address,
			   struct go_inlined_call *call_ret);

// Reads pclntab, the table that Go's runtime prints tracebacks from, and that stripping therefore
// leaves in place. Knows every layout since Go 1.2; inlined frames need Go 1.18 or later.
#pragma once

#include "client/symbols/answer.h"
#include "client/symbols/bytes.h"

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
	uint64_t text_start;
	struct bytes function_data;

	enum go_version version;
	size_t instruction_size, word_size;
	uint64_t function_count;
	uint64_t names, units, files, values, functions, index; // offsets of the table's parts
};

// Gives the version of a table that begins with these bytes.
enum go_version go_table_version(const uint8_t *header, size_t size);

// Takes `bytes` over. Returns false, and leaves the table empty, if they are no pclntab.
bool go_table_init(struct go_table *table, struct bytes bytes);
void go_table_deinit(struct go_table *table);

// Returns whether `address` is in a Go function, whose frames it has then added.
bool go_table_lookup(const struct go_table *table, uint64_t address, struct answer *answer);

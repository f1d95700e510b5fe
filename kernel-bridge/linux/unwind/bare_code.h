// The instructions of a file that no table describes, kept so that rules can be inferred later
// without the file. In most files: the C runtime's start-up code and the PLT.
#pragma once

#include "base/array.h"
#include "base/elf_file.h"
#include "base/range_table.h"

struct bare_run {
	uint64_t address;
	struct bytes bytes;
	bool is_v8;
};

// A zeroed one is empty.
struct bare_code {
	ARRAY(struct bare_run) runs; // by address
	size_t size;
	// It was too much to keep, but has frame pointers throughout, as Chromium's has.
	bool trusts_frame_pointers;
};

// Reads what the executable segments hold outside `described`, up to a limit. Sorts `described`.
void bare_code_load(struct bare_code *code, struct elf_file *file, struct range_table *described);
void bare_code_deinit(struct bare_code *code);

// Returns the run that holds `address`, or NULL.
const struct bare_run *bare_code_find(const struct bare_code *code, uint64_t address);

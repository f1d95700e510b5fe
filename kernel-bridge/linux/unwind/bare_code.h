// The instructions of a file that no table describes, kept so that rules can be inferred later
// without the file. In most files: the C runtime's start-up code and the PLT.
#pragma once

#include "base/array.h"
#include "base/elf_layout.h"
#include "base/elf_section.h"

struct address_range {
	uint64_t start, end;
};

// A zeroed one is empty.
struct bare_code {
	ARRAY(struct elf_bytes) runs; // by address
	size_t size;
};

// Reads what the executable segments hold outside `described`, up to a limit. Sorts `described`.
void bare_code_load(struct bare_code *code, int fd, const struct elf_layout *layout,
		    struct address_range *described, size_t described_count);
void bare_code_deinit(struct bare_code *code);

// Returns the run that holds `address`, or NULL.
const struct elf_bytes *bare_code_find(const struct bare_code *code, uint64_t address);

// A file's call frame information, .eh_frame or .debug_frame, in memory and indexed by address.
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "base/elf_file.h"

enum cfi_kind {
	CFI_EH_FRAME,
	CFI_DEBUG_FRAME,
	CFI_KINDS
};

// The code that one FDE describes.
struct cfi_function {
	uint64_t start;
	uint32_t size;
	uint32_t offset; // of the FDE, in the section
};

// A zeroed table is empty.
struct cfi_table {
	struct bytes section;
	uint64_t section_address;
	enum cfi_kind kind;
	bool is_64_bit;
	ARRAY(struct cfi_function) functions; // by start
};

// An FDE and its CIE, decoded as far as their instructions.
struct cfi_entry {
	uint64_t start, size;
	uint64_t code_alignment, return_register;
	int64_t data_alignment;
	uint8_t address_encoding;
	bool has_augmentation_data, is_signal_frame;
	struct cursor initial_instructions, instructions;
};

// Fills an empty table, as far as the file is sound.
void cfi_table_load(struct cfi_table *table, struct elf_file *file, enum cfi_kind kind);
void cfi_table_deinit(struct cfi_table *table);
size_t cfi_table_memory(const struct cfi_table *table);

// Returns the function that holds `address`, or NULL.
const struct cfi_function *cfi_table_find(const struct cfi_table *table, uint64_t address);
bool cfi_table_entry(const struct cfi_table *table, const struct cfi_function *function,
		     struct cfi_entry *entry_ret);

// Reads an address with a DW_EH_PE_* encoding from within the section.
uint64_t cfi_read_address(const struct cfi_table *table, struct cursor *cursor, uint8_t encoding);

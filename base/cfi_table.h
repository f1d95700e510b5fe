// A file's call frame information, .eh_frame or .debug_frame, in memory and indexed by address.
#pragma once

#include "base/cursor.h"
#include "base/elf_file.h"
#include "base/range_table.h"

enum cfi_kind {
	CFI_EH_FRAME,
	CFI_DEBUG_FRAME,
	CFI_KINDS
};

// A zeroed table is empty.
struct cfi_table {
	struct bytes section;
	uint64_t section_address;
	enum cfi_kind kind;
	bool is_64_bit;
	struct range_table functions; // each with its FDE's offset in the section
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

bool cfi_table_entry(const struct cfi_table *table, const struct range *function,
		     struct cfi_entry *entry_ret);

// Reads an address with a DW_EH_PE_* encoding from within the section.
uint64_t cfi_read_address(const struct cfi_table *table, struct cursor *cursor, uint8_t encoding);

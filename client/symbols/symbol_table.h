// The symbols of one program, gathered from its ELF symbol tables and those of its debug files.
#pragma once

#include "base/elf_file.h"
#include "base/range_table.h"

// A range's value is an enum name_rank. A zeroed table is empty.
struct symbol_table {
	struct range_table functions;
	struct range_table labels; // code without a size: the range ends with its section
	struct range_table variables;
	ARRAY(struct bytes) names;
};

// Adds the file's section of `type`, SHT_SYMTAB or SHT_DYNSYM. Returns whether it has one.
bool symbol_table_add(struct symbol_table *table, struct elf_file *file, uint32_t type);
void symbol_table_deinit(struct symbol_table *table);

// Reads one entry of a symbol section, of either class. Returns false past the end.
bool symbol_table_entry(const struct elf_file *file, const struct bytes *entries, uint64_t index,
			Elf64_Sym *symbol_ret);

// Finds Go's tables in an ELF file, with or without symbols.
#pragma once

#include "base/elf_file.h"
#include "base/go_table.h"

// Leaves the table empty if the file is not Go's.
void go_elf_load(struct go_table *table, struct elf_file *file);

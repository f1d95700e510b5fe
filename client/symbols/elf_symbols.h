// All that names the addresses of one ELF program or library, and the order in which it is asked.
#pragma once

#include "client/symbols/answer.h"
#include "client/symbols/debug_files.h"

struct elf_symbols;

// Reads everything now, so that no file stays open or can change under us. Returns NULL when out
// of memory.
struct elf_symbols *elf_symbols_create(struct debug_files *debug_files,
				       const struct debug_request *request);
void elf_symbols_destroy(struct elf_symbols *symbols); // Accepts NULL.

// Each fills an answer that has just begun, as far as it can.
void elf_symbols_lookup(struct elf_symbols *symbols, uint64_t address, struct answer *answer);
void elf_symbols_variable(struct elf_symbols *symbols, uint64_t address, struct answer *answer);

// An ELF program or library, as symbols.c sees it. macOS has no elfutils, and there it has no
// names.
#pragma once

#include "client/symbols/answer.h"

struct debug_files;
struct elf_program;

// Both that make something return NULL when out of memory, and their partners accept NULL.
struct debug_files *debug_files_create(const struct symbolizer_options *options); // Can be NULL.
void debug_files_destroy(struct debug_files *files);
// Takes origin->fd over.
struct elf_program *elf_program_open(struct debug_files *debug_files,
				     const struct symbol_file_origin *origin);
void elf_program_close(struct elf_program *program);

uint64_t elf_program_address(const struct elf_program *program, uint64_t offset);

// Each fills an answer that has just begun, as far as it can.
void elf_program_lookup(struct elf_program *program, uint64_t address, struct answer *answer);
void elf_program_variable(struct elf_program *program, uint64_t address, struct answer *answer);

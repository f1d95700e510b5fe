// An open ELF file, and what tells its contents from those of any other.
#pragma once

#include "kernel-bridge/linux/errand.h"
#include "kernel-bridge/linux/files.h"

struct elf_file {
	struct image_file public;
	int fd; // -1 for the kernel
	struct statx status; // when it was opened
	uint32_t holders;
	int64_t released_at;

	struct unwind_rules *rules;
	struct errand *loading_rules;
	bool has_no_rules;
	int64_t rules_used_at;
};

static inline struct elf_file *elf_file_of(const struct image_file *file)
{
	return CONTAINER_OF(file, struct elf_file, public);
}

// Takes `fd`, and reads from it, which can block. Returns NULL when out of memory.
struct elf_file *elf_file_create(int fd);
void elf_file_destroy(struct elf_file *file); // Accepts NULL.

// Whether it still holds what it did when it was opened. This never asks a file server.
bool elf_file_is_unchanged(const struct elf_file *file);
// Equal for files that elf_file_is_same().
uint64_t elf_file_hash(const struct elf_file *file);
bool elf_file_is_same(const struct elf_file *a, const struct elf_file *b);

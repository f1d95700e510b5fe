// Copies parts of an untrusted ELF file into memory, within a limit that the caller sets.
#pragma once

#include <gelf.h>
#include <stddef.h>
#include <stdint.h>

// Its owner frees `bytes`.
struct elf_bytes {
	uint8_t *bytes;
	size_t size;
	uint64_t address; // at link time
};

// Finds a section that has contents in this file.
Elf_Scn *elf_section_find(Elf *elf, const char *name, GElf_Shdr *header_ret);

// Reads a section, and decompresses it if need be. `fd` is the file behind `elf`.
// Returns 0, -ENOENT, -EFBIG past `max_size`, -ENOMEM, or -ENOEXEC if it is damaged.
int elf_section_read(Elf *elf, int fd, const char *name, size_t max_size,
		     struct elf_bytes *section_ret);

// Reads exactly `size` bytes. Returns 0, -ENOMEM, or -ENOEXEC if the file is too short.
int elf_bytes_read(int fd, uint64_t offset, size_t size, uint64_t address,
		   struct elf_bytes *bytes_ret);

// What identifies an ELF file and places it in memory: its build id and loadable segments.
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"

#define ELF_BUILD_ID_MAX 32
#define ELF_SEGMENTS_MAX 32

struct elf_segment {
	uint64_t offset, file_size;
	uint64_t address, memory_size;
	bool executable;
};

struct elf_layout {
	uint16_t machine;
	bool is_64_bit;
	uint64_t entry;
	uint8_t build_id[ELF_BUILD_ID_MAX];
	size_t build_id_size; // 0 when the file has none
	struct elf_segment segments[ELF_SEGMENTS_MAX];
	size_t segment_count;
};

DEFINE_CLEANUP(elf_cleanup, Elf *, elf_end)

// Opens `fd`, which the caller keeps open. Returns NULL unless it is an ELF file.
// The file is read, not mapped: its owner could truncate it, which would raise SIGBUS.
Elf *elf_open(int fd);

// Returns 0 or -ENOEXEC.
int elf_layout_read(Elf *elf, struct elf_layout *layout_ret);

// Gives the link-time address of the code at `offset` in the file.
bool elf_layout_address(const struct elf_layout *layout, uint64_t offset, uint64_t *address_ret);

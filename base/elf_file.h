// An untrusted ELF file: its sections, read and decompressed within a budget.
#pragma once

#include <elf.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/elf_layout.h"

struct build_id {
	uint8_t bytes[ELF_BUILD_ID_MAX];
	size_t size; // 0 for none
};

struct elf_section {
	const char *name;
	uint32_t type, link;
	uint64_t flags, address, offset, size;
};

struct elf_file {
	int fd; // -1 for a file in memory
	int owned_fd; // the same, or -1 if it is borrowed
	struct bytes memory;
	uint64_t size;
	// What may still be read. It is in proportion to the file's room on disk, so that neither
	// holes nor compression let a small file claim much time or memory.
	uint64_t budget;
	struct elf_layout layout;
	struct build_id build_id;
	ARRAY(struct elf_section) sections;
	struct bytes section_names;
};

struct build_id build_id_from(const void *bytes, size_t size);
bool build_id_equal(const struct build_id *a, const struct build_id *b); // False for none.

// These return NULL unless it is a little-endian ELF file. `fd` can be negative.
struct elf_file *elf_file_open(int fd); // Takes `fd` over.
struct elf_file *elf_file_borrow(int fd); // The caller keeps `fd` open.
struct elf_file *elf_file_open_memory(struct bytes contents); // Takes `contents` over.

void elf_file_close(struct elf_file *file); // Accepts NULL.
DEFINE_CLEANUP(elf_file_cleanup, struct elf_file *, elf_file_close)

// These give a section that has contents, or NULL. ".debug_x" also finds ".zdebug_x".
const struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
const struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type);
const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address);
const struct elf_section *elf_file_linked_section(const struct elf_file *file,
						  const struct elf_section *section);

// Gives a section's contents, decompressed; nothing if it is NULL, damaged or over the budget.
struct bytes elf_file_read(struct elf_file *file, const struct elf_section *section);

// The same for a range of the file, and from an address to the end of its section.
struct bytes elf_file_read_stored(struct elf_file *file, uint64_t offset, uint64_t size);
struct bytes elf_file_read_from(struct elf_file *file, uint64_t address);

// elf_file_read() in two steps, for a caller that has its own place for the contents.
size_t elf_file_content_size(const struct elf_file *file, const struct elf_section *section);
bool elf_file_read_into(struct elf_file *file, const struct elf_section *section, void *out,
			size_t size);

static inline size_t elf_file_word_size(const struct elf_file *file)
{
	return file->layout.is_64_bit ? 8 : 4;
}

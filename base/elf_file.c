#include "base/elf_file.h"

#include <gelf.h>
#include <libdeflate.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/cursor.h"
#include "base/elf_segments.h"
#include "base/macros.h"

#define BUDGET_MIN (16 * MIB)
#define BUDGET_MAX (4 * GIB)
#define BUDGET_PER_STORED_BYTE 32
#define SECTIONS_MAX 65536

// The values of ch_type. Older C libraries know only the first.
enum {
	COMPRESSION_NONE,
	COMPRESSION_ZLIB,
	COMPRESSION_ZSTD
};

struct packing {
	uint32_t compression;
	size_t header_size;
	uint64_t content_size;
};

struct build_id build_id_from(const void *bytes, size_t size)
{
	struct build_id id = { .size = bytes ? MIN(size, sizeof(id.bytes)) : 0 };
	if (id.size)
		memcpy(id.bytes, bytes, id.size);
	return id;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return a->size && a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static bool read_stored(const struct elf_file *file, void *out, size_t size, uint64_t offset)
{
	if (offset > file->size || size > file->size - offset)
		return false;
	if (file->fd >= 0)
		return bytes_read_at(file->fd, out, size, offset) == size;
	memcpy(out, file->memory.data + offset, size);
	return true;
}

static bool is_gnu_compressed(const char *name)
{
	return strncmp(name, ".zdebug_", strlen(".zdebug_")) == 0;
}

static struct packing read_packing(const struct elf_file *file, const struct elf_section *section)
{
	bool is_gnu = is_gnu_compressed(section->name);
	if (!is_gnu && !(section->flags & SHF_COMPRESSED))
		return (struct packing){ .content_size = section->size };

	uint8_t bytes[sizeof(Elf64_Chdr)];
	size_t word = elf_file_word_size(file);
	struct packing packing = { .header_size = is_gnu ? 12 : 3 * word };
	if (section->size < packing.header_size ||
	    !read_stored(file, bytes, packing.header_size, section->offset))
		return (struct packing){ 0 };
	struct cursor header = cursor_over(bytes, packing.header_size);
	if (is_gnu) {
		cursor_take(&header, strlen("ZLIB"));
		packing.compression = COMPRESSION_ZLIB;
		packing.content_size = __builtin_bswap64(cursor_uint(&header, 8));
	} else {
		packing.compression = (uint32_t)cursor_uint(&header, word);
		packing.content_size = cursor_uint(&header, word);
	}
	return packing;
}

size_t elf_file_content_size(const struct elf_file *file, const struct elf_section *section)
{
	if (!section || section->size > MIN(file->size, file->budget))
		return 0;
	uint64_t size = read_packing(file, section).content_size;
	return size <= file->budget ? size : 0;
}

DEFINE_CLEANUP(inflater_cleanup, struct libdeflate_decompressor *, libdeflate_free_decompressor)

static bool decompress(uint32_t compression, const struct bytes *packed, void *out, size_t size)
{
	if (compression == COMPRESSION_ZSTD)
		return ZSTD_decompress(out, size, packed->data, packed->size) == size;
	AUTO(inflater_cleanup)
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	return compression == COMPRESSION_ZLIB && inflater &&
	       libdeflate_zlib_decompress(inflater, packed->data, packed->size, out, size, NULL) ==
		       LIBDEFLATE_SUCCESS;
}

bool elf_file_read_into(struct elf_file *file, const struct elf_section *section, void *out,
			size_t size)
{
	if (!size || size != elf_file_content_size(file, section))
		return false;
	file->budget -= MAX(size, section->size);
	struct packing packing = read_packing(file, section);
	if (!packing.header_size)
		return read_stored(file, out, size, section->offset);
	AUTO(bytes_free) struct bytes packed = bytes_allocate(section->size - packing.header_size);
	return packed.size &&
	       read_stored(file, packed.data, packed.size, section->offset + packing.header_size) &&
	       decompress(packing.compression, &packed, out, size);
}

struct bytes elf_file_read(struct elf_file *file, const struct elf_section *section)
{
	struct bytes contents = bytes_allocate(elf_file_content_size(file, section));
	if (!elf_file_read_into(file, section, contents.data, contents.size))
		bytes_free(&contents);
	return contents;
}

struct bytes elf_file_read_stored(struct elf_file *file, uint64_t offset, uint64_t size)
{
	return elf_file_read(file,
			     &(struct elf_section){ .name = "", .offset = offset, .size = size });
}

struct bytes elf_file_read_from(struct elf_file *file, uint64_t address)
{
	const struct elf_section *section = elf_file_section_at(file, address);
	if (!section)
		return (struct bytes){ 0 };
	uint64_t skipped = address - section->address;
	return elf_file_read_stored(file, section->offset + skipped, section->size - skipped);
}

static bool has_contents(const struct elf_section *section)
{
	return section->type != SHT_NOBITS && section->size;
}

const struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->sections.count; i++) {
		const struct elf_section *section = &file->sections.items[i];
		bool same = is_gnu_compressed(section->name) ? !strcmp(section->name + 2, name + 1)
							     : !strcmp(section->name, name);
		if (same && has_contents(section))
			return section;
	}
	return NULL;
}

const struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->sections.count; i++)
		if (file->sections.items[i].type == type && has_contents(&file->sections.items[i]))
			return &file->sections.items[i];
	return NULL;
}

const struct elf_section *elf_file_section_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->sections.count; i++) {
		const struct elf_section *section = &file->sections.items[i];
		if ((section->flags & SHF_ALLOC) && has_contents(section) &&
		    address - section->address < section->size)
			return section;
	}
	return NULL;
}

const struct elf_section *elf_file_linked_section(const struct elf_file *file,
						  const struct elf_section *section)
{
	if (!section || section->link >= file->sections.count)
		return NULL;
	const struct elf_section *linked = &file->sections.items[section->link];
	return has_contents(linked) ? linked : NULL;
}

static struct elf_section read_section_header(const struct elf_file *file, Elf *elf, size_t index)
{
	GElf_Shdr header;
	if (!gelf_getshdr(elf_getscn(elf, index), &header))
		return (struct elf_section){ .name = "" };
	return (struct elf_section){ .name = bytes_string(&file->section_names, header.sh_name),
				     .type = header.sh_type,
				     .link = header.sh_link,
				     .flags = header.sh_flags,
				     .address = header.sh_addr,
				     .offset = header.sh_offset,
				     .size = header.sh_size };
}

static void read_section_headers(struct elf_file *file, Elf *elf)
{
	size_t count, names_index;
	if (elf_getshdrnum(elf, &count) < 0 || elf_getshdrstrndx(elf, &names_index) < 0 ||
	    count > SECTIONS_MAX || ARRAY_RESERVE(&file->sections, count) < 0)
		return;
	struct elf_section names = read_section_header(file, elf, names_index);
	file->section_names = elf_file_read(file, &names);
	for (size_t i = 0; i < count; i++)
		file->sections.items[file->sections.count++] = read_section_header(file, elf, i);
}

// A debug file's program headers can be missing, or left as they were in the program.
static struct build_id read_build_id(struct elf_file *file)
{
	AUTO(bytes_free)
	struct bytes note = elf_file_read(file, elf_file_section(file, ".note.gnu.build-id"));
	struct cursor cursor = cursor_over(note.data, note.size);
	uint64_t name_size = cursor_uint(&cursor, 4), size = cursor_uint(&cursor, 4);
	uint64_t type = cursor_uint(&cursor, 4);
	cursor_take(&cursor, ALIGN_UP(name_size, 4));
	const void *id = cursor_take(&cursor, size);
	if (cursor.failed || type != NT_GNU_BUILD_ID)
		return build_id_from(file->layout.build_id, file->layout.build_id_size);
	return build_id_from(id, size);
}

static bool read_headers(struct elf_file *file, Elf *elf)
{
	const char *ident = elf ? elf_getident(elf, NULL) : NULL;
	if (!ident || elf_kind(elf) != ELF_K_ELF || ident[EI_DATA] != ELFDATA2LSB ||
	    elf_layout_read(elf, &file->layout) < 0)
		return false;
	read_section_headers(file, elf);
	if (!file->section_names.size)
		elf_segments_find_sections(file, elf);
	file->build_id = read_build_id(file);
	return true;
}

struct elf_file *elf_file_borrow(int fd)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;
	AUTO(elf_file_cleanup) struct elf_file *file = calloc(1, sizeof(*file));
	if (!file)
		return NULL;
	file->fd = fd;
	file->owned_fd = -1;
	file->size = (uint64_t)status.st_size;
	// Some file systems count no blocks.
	uint64_t stored = status.st_blocks ? (uint64_t)status.st_blocks * 512 : file->size;
	file->budget =
		MIN(BUDGET_MIN + MIN(stored, BUDGET_MAX) * BUDGET_PER_STORED_BYTE, BUDGET_MAX);
	AUTO(elf_cleanup) Elf *elf = elf_open(fd);
	return read_headers(file, elf) ? TAKE_PTR(file) : NULL;
}

struct elf_file *elf_file_open(int fd)
{
	AUTO_CLOSE int owned_fd = fd;
	struct elf_file *file = elf_file_borrow(fd);
	if (file)
		file->owned_fd = TAKE_FD(owned_fd);
	return file;
}

struct elf_file *elf_file_open_memory(struct bytes contents)
{
	AUTO(elf_file_cleanup) struct elf_file *file = calloc(1, sizeof(*file));
	if (!file) {
		bytes_free(&contents);
		return NULL;
	}
	*file = (struct elf_file){ .fd = -1,
				   .owned_fd = -1,
				   .memory = contents,
				   .size = contents.size,
				   .budget = 2 * contents.size };
	AUTO(elf_cleanup) Elf *elf = elf_memory((char *)contents.data, contents.size);
	return read_headers(file, elf) ? TAKE_PTR(file) : NULL;
}

void elf_file_close(struct elf_file *file)
{
	if (!file)
		return;
	fd_cleanup(&file->owned_fd);
	bytes_free(&file->memory);
	bytes_free(&file->section_names);
	free(file->sections.items);
	free(file);
}

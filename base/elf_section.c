#include "base/elf_section.h"

#include <endian.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/macros.h"

#define SECTION_NAMES_MAX_BYTES (16 * MIB)
#define COMPRESSED_ZSTD 2 // ELFCOMPRESS_ZSTD, which older headers lack

Elf_Scn *elf_section_find(Elf *elf, const char *name, GElf_Shdr *header_ret)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names) < 0 ||
	    !gelf_getshdr(elf_getscn(elf, names), header_ret) ||
	    header_ret->sh_size > SECTION_NAMES_MAX_BYTES || header_ret->sh_flags & SHF_COMPRESSED)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, header_ret) || header_ret->sh_type == SHT_NOBITS)
			continue;
		const char *found = elf_strptr(elf, names, header_ret->sh_name);
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

int elf_bytes_read(int fd, uint64_t offset, size_t size, uint64_t address,
		   struct elf_bytes *bytes_ret)
{
	AUTO_FREE uint8_t *bytes = malloc(MAX(size, 1));
	if (!bytes)
		return -ENOMEM;
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pread(fd, bytes + done, size - done, (off_t)(offset + done)));
		if (count <= 0)
			return -ENOEXEC;
		done += (size_t)count;
	}
	*bytes_ret = (struct elf_bytes){ TAKE_PTR(bytes), size, address };
	return 0;
}

static int decompress(struct cursor packed, uint64_t method, size_t size, size_t max_size,
		      struct elf_bytes *section_ret)
{
	if (packed.failed)
		return -ENOEXEC;
	if (size > max_size)
		return -EFBIG;
	AUTO_FREE uint8_t *bytes = malloc(MAX(size, 1));
	if (!bytes)
		return -ENOMEM;
	uLongf unpacked = size;
	if (method == COMPRESSED_ZSTD)
		unpacked = ZSTD_decompress(bytes, size, packed.next, packed.left);
	else if (method != ELFCOMPRESS_ZLIB ||
		 uncompress(bytes, &unpacked, packed.next, packed.left) != Z_OK)
		return -ENOEXEC;
	if (unpacked != size)
		return -ENOEXEC;
	*section_ret = (struct elf_bytes){ .bytes = TAKE_PTR(bytes), .size = size };
	return 0;
}

int elf_section_read(Elf *elf, int fd, const char *name, size_t max_size,
		     struct elf_bytes *section_ret)
{
	// Older tools mark compression in the name: .zdebug_frame for .debug_frame.
	char old_name[64];
	snprintf(old_name, sizeof(old_name), ".z%s", name + 1);
	GElf_Shdr header;
	bool old_style = !elf_section_find(elf, name, &header);
	if (old_style && !elf_section_find(elf, old_name, &header))
		return -ENOENT;
	if (header.sh_size > max_size)
		return -EFBIG;
	if (!old_style && !(header.sh_flags & SHF_COMPRESSED))
		return elf_bytes_read(fd, header.sh_offset, header.sh_size, header.sh_addr,
				      section_ret);

	struct elf_bytes stored;
	int status = elf_bytes_read(fd, header.sh_offset, header.sh_size, 0, &stored);
	if (status < 0)
		return status;
	struct cursor packed = cursor_over(stored.bytes, stored.size);
	size_t word = gelf_getclass(elf) == ELFCLASS64 ? 8 : 4;
	uint64_t method = ELFCOMPRESS_ZLIB, size;
	if (old_style) {
		cursor_take(&packed, strlen("ZLIB"));
		size = be64toh(cursor_uint(&packed, 8));
	} else {
		method = (uint32_t)cursor_uint(&packed, word);
		size = cursor_uint(&packed, word);
		cursor_take(&packed, word); // alignment
	}
	status = decompress(packed, method, size, max_size, section_ret);
	free(stored.bytes);
	return status;
}

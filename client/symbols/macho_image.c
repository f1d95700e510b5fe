#include "client/symbols/macho_image.h"

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/macros.h"

#define MAGIC 0xfeedfacf
#define FAT_MAGIC 0xcafebabe
#define FAT_MAGIC_64 0xcafebabf
#define COMMANDS_MAX_SIZE MIB

#define LC_SYMTAB 0x02
#define LC_SEGMENT_64 0x19
#define LC_UUID 0x1b
#define LC_FUNCTION_STARTS 0x26
#define SECTION_HAS_INSTRUCTIONS 0x80000400

struct header {
	uint32_t magic, cpu_type, cpu_subtype, file_type;
	uint32_t command_count, commands_size, flags, reserved;
};

struct segment {
	char name[16];
	uint64_t address, size, offset, file_size;
	uint32_t max_protection, protection, section_count, flags;
};

struct section {
	char name[16], segment_name[16];
	uint64_t address, size;
	uint32_t offset, alignment, relocations, relocation_count, flags, reserved[3];
};

static bool take_into(struct cursor *cursor, void *out, size_t size)
{
	const void *bytes = cursor_take(cursor, size);
	return bytes && memcpy(out, bytes, size);
}

static void read_segment(struct macho_image *image, struct cursor *command)
{
	struct segment segment;
	if (!take_into(command, &segment, sizeof(segment)))
		return;
	if (strncmp(segment.name, "__TEXT", sizeof(segment.name)) == 0) {
		image->text_address = segment.address;
	} else if (strncmp(segment.name, "__LINKEDIT", sizeof(segment.name)) == 0) {
		image->linkedit_address = segment.address;
		image->linkedit_offset = segment.offset;
	}
	struct section section;
	for (uint32_t i = 0;
	     i < segment.section_count && image->section_count < MACHO_SECTIONS_MAX &&
	     take_into(command, &section, sizeof(section));
	     i++)
		image->sections[image->section_count++] =
			(struct macho_section){ section.address, section.size,
						section.flags & SECTION_HAS_INSTRUCTIONS };
}

static void read_command(struct macho_image *image, uint64_t type, struct cursor *command)
{
	if (type == LC_SEGMENT_64) {
		read_segment(image, command);
	} else if (type == LC_UUID) {
		take_into(command, image->uuid, sizeof(image->uuid));
	} else if (type == LC_SYMTAB) {
		image->symbols_offset = cursor_uint(command, 4);
		image->symbol_count = cursor_uint(command, 4);
		image->strings_offset = cursor_uint(command, 4);
		image->strings_size = cursor_uint(command, 4);
	} else if (type == LC_FUNCTION_STARTS) {
		image->starts_offset = cursor_uint(command, 4);
		image->starts_size = cursor_uint(command, 4);
	}
}

static bool read_header(int fd, uint64_t offset, struct header *header)
{
	return bytes_read_at(fd, header, sizeof(*header), offset) == sizeof(*header) &&
	       header->magic == MAGIC && header->commands_size <= COMMANDS_MAX_SIZE;
}

bool macho_image_read(int fd, uint64_t offset, struct macho_image *image_ret)
{
	struct header header;
	if (!read_header(fd, offset, &header))
		return false;
	AUTO(bytes_free) struct bytes bytes = bytes_allocate(header.commands_size);
	struct cursor commands = cursor_over(
		bytes.data, bytes_read_at(fd, bytes.data, bytes.size, offset + sizeof(header)));
	*image_ret = (struct macho_image){ 0 };
	for (uint32_t i = 0; i < header.command_count; i++) {
		uint64_t type = cursor_uint(&commands, 4), size = cursor_uint(&commands, 4) - 8;
		struct cursor command = cursor_over(cursor_take(&commands, size), size);
		if (commands.failed)
			break;
		read_command(image_ret, type, &command);
	}
	return true;
}

static uint64_t take_big_endian(struct cursor *cursor, size_t size)
{
	return __builtin_bswap64(cursor_uint(cursor, size)) >> (64 - 8 * size);
}

size_t macho_find_slices(int fd, uint64_t offsets_ret[MACHO_SLICES_MAX])
{
	struct header header;
	offsets_ret[0] = 0;
	if (read_header(fd, 0, &header))
		return 1;
	uint8_t bytes[8 + 32 * MACHO_SLICES_MAX];
	struct cursor table = cursor_over(bytes, bytes_read_at(fd, bytes, sizeof(bytes), 0));
	uint64_t magic = take_big_endian(&table, 4), listed = take_big_endian(&table, 4);
	if (magic != FAT_MAGIC && magic != FAT_MAGIC_64)
		return 0;
	bool is_wide = magic == FAT_MAGIC_64;
	size_t count = 0;
	for (uint64_t i = 0; i < MIN(listed, MACHO_SLICES_MAX); i++) {
		cursor_take(&table, 8); // the processor
		uint64_t offset = take_big_endian(&table, is_wide ? 8 : 4);
		cursor_take(&table, is_wide ? 16 : 8); // size and alignment
		if (table.failed || !read_header(fd, offset, &header))
			continue;
		size_t at = count++;
		for (; at && offsets_ret[at - 1] > offset; at--)
			offsets_ret[at] = offsets_ret[at - 1];
		offsets_ret[at] = offset;
	}
	return count;
}

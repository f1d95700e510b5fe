#include "client/symbols/dwarf_image.h"

#include <string.h>

#include "base/macros.h"

#define NAME_SIZE 24
// Zeros after each section end any string that runs over.
#define PADDING 16

static const char section_names[][NAME_SIZE] = {
	"",
	".shstrtab",
	// Always empty. Without it libdw refuses a supplement that holds only strings.
	".debug_frame",
	".debug_abbrev",
	".debug_info",
	".debug_str",
	".debug_line",
	".debug_line_str",
	".debug_str_offsets",
	".debug_addr",
	".debug_aranges",
	".debug_ranges",
	".debug_rnglists",
};

enum {
	NAMES_INDEX = 1,
	EMPTY_INDEX,
	FIRST_COPIED,
	SECTION_COUNT = ARRAY_SIZE(section_names)
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTION_COUNT];
	char names[sizeof(section_names)];
	uint8_t zeros[PADDING];
};

// Returns the size of the whole image.
static size_t lay_out(struct headers *headers, const struct elf_file *file)
{
	*headers = (struct headers){ 0 };
	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_machine = file->layout.machine,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shoff = offsetof(struct headers, sections),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = NAMES_INDEX,
	};
	memcpy(headers->names, section_names, sizeof(section_names));
	headers->sections[NAMES_INDEX] = (Elf64_Shdr){ .sh_name = NAMES_INDEX * NAME_SIZE,
						       .sh_type = SHT_STRTAB,
						       .sh_offset = offsetof(struct headers, names),
						       .sh_size = sizeof(section_names) };
	headers->sections[EMPTY_INDEX] = (Elf64_Shdr){ .sh_name = EMPTY_INDEX * NAME_SIZE,
						       .sh_type = SHT_PROGBITS,
						       .sh_offset = offsetof(struct headers, zeros),
						       .sh_size = 4 };
	size_t end = sizeof(*headers);
	for (uint32_t i = FIRST_COPIED; i < SECTION_COUNT; i++) {
		size_t size = elf_file_content_size(file, elf_file_section(file, section_names[i]));
		headers->sections[i] = (Elf64_Shdr){ .sh_name = i * NAME_SIZE,
						     .sh_type = SHT_PROGBITS,
						     .sh_offset = end,
						     .sh_size = size };
		end += ALIGN_UP(size + PADDING, 8);
	}
	return end;
}

void dwarf_image_load(struct dwarf_image *image, struct elf_file *file)
{
	struct headers headers;
	size_t size = lay_out(&headers, file);
	if (size > file->budget)
		return;
	image->memory = bytes_allocate(size);
	if (!image->memory.size)
		return;
	for (size_t i = FIRST_COPIED; i < SECTION_COUNT; i++) {
		Elf64_Shdr *header = &headers.sections[i];
		if (!elf_file_read_into(file, elf_file_section(file, section_names[i]),
					image->memory.data + header->sh_offset, header->sh_size))
			header->sh_type = SHT_NOBITS;
	}
	memcpy(image->memory.data, &headers, sizeof(headers));
	image->elf = elf_memory((char *)image->memory.data, image->memory.size);
	if (image->elf)
		image->dwarf = dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
}

void dwarf_image_deinit(struct dwarf_image *image)
{
	dwarf_end(image->dwarf);
	elf_end(image->elf);
	bytes_free(&image->memory);
}

#include "client/symbols/frame_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "base/id_map.h"

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70

static uint64_t read_encoded(struct cursor *cursor, uint8_t encoding, size_t word_size)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
		return cursor_uint(cursor, word_size);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb(cursor);
	case DW_EH_PE_udata2:
		return cursor_uint(cursor, 2);
	case DW_EH_PE_udata4:
		return cursor_uint(cursor, 4);
	case DW_EH_PE_sdata2:
		return (uint64_t)cursor_int(cursor, 2);
	case DW_EH_PE_sdata4:
		return (uint64_t)cursor_int(cursor, 4);
	default:
		return cursor_uint(cursor, 8);
	}
}

// How the functions that share this entry give their addresses.
static uint8_t address_encoding(const Dwarf_CIE *common, size_t word_size)
{
	struct cursor data = cursor_over(common->augmentation_data, common->augmentation_data_size);
	for (const char *letter = common->augmentation; *letter && !data.failed; letter++) {
		if (*letter == 'R')
			return (uint8_t)cursor_uint(&data, 1);
		if (*letter == 'L')
			cursor_uint(&data, 1);
		if (*letter == 'P')
			read_encoded(&data, (uint8_t)cursor_uint(&data, 1), word_size);
	}
	return DW_EH_PE_absptr;
}

static void load_section(struct range_table *bounds, struct elf_file *file, bool is_eh_frame)
{
	const struct elf_section *section =
		elf_file_section(file, is_eh_frame ? ".eh_frame" : ".debug_frame");
	AUTO(bytes_free) struct bytes frames = elf_file_read(file, section);
	if (!section || !frames.size)
		return;
	size_t word_size = elf_file_word_size(file);
	const unsigned char ident[EI_NIDENT] = {
		[EI_CLASS] = file->layout.is_64_bit ? ELFCLASS64 : ELFCLASS32,
		[EI_DATA] = ELFDATA2LSB,
	};
	Elf_Data data = { .d_buf = frames.data, .d_size = frames.size, .d_type = ELF_T_BYTE };
	AUTO(id_map_deinit) struct id_map encodings = { 0 };
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next;
	     dwarf_next_cfi(ident, &data, is_eh_frame, at, &next, &entry) == 0 && next > at;
	     at = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			(void)id_map_set_number(&encodings, at,
						address_encoding(&entry.cie, word_size));
			continue;
		}
		uint8_t encoding = (uint8_t)id_map_get_number(&encodings, entry.fde.CIE_pointer);
		if (entry.fde.end < entry.fde.start)
			continue;
		struct cursor cursor =
			cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
		uint64_t start = read_encoded(&cursor, encoding, word_size);
		uint64_t size = read_encoded(&cursor, encoding, word_size);
		// A function that the linker discarded is left at 0.
		if (cursor.failed || !start || !size)
			continue;
		if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
			start += section->address + (uint64_t)(entry.fde.start - frames.data);
		range_table_add(bounds, (struct range){ .start = start, .end = start + size });
	}
}

void frame_bounds_load(struct range_table *bounds, struct elf_file *file)
{
	load_section(bounds, file, true);
	load_section(bounds, file, false);
}

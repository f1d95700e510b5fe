#include "base/cfi_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/macros.h"

#define SECTION_MAX_BYTES (64 * MIB)
#define FUNCTIONS_MAX (2 * MIB)
#define CIE_MAX_BYTES 1024 // each FDE has its CIE read again

uint64_t cfi_read_address(const struct cfi_table *table, struct cursor *cursor, uint8_t encoding)
{
	uint64_t base = 0;
	if ((encoding & 0x70) == DW_EH_PE_pcrel)
		base = table->section_address + (uint64_t)(cursor->next - table->section.data);
	else if ((encoding & 0x70) != DW_EH_PE_absptr)
		cursor->failed = true;

	bool is_signed = encoding & DW_EH_PE_signed;
	unsigned format = encoding & 0x7;
	if (format == DW_EH_PE_uleb128)
		return base + cursor_leb128(cursor, is_signed);
	cursor->failed |= format > DW_EH_PE_udata8;
	if (format == DW_EH_PE_absptr)
		format = table->is_64_bit ? DW_EH_PE_udata8 : DW_EH_PE_udata4;
	size_t size = format == DW_EH_PE_udata2 ? 2 : format == DW_EH_PE_udata4 ? 4 : 8;
	return base + (is_signed ? (uint64_t)cursor_int(cursor, size) : cursor_uint(cursor, size));
}

// Returns 0, or something else at the section's end or a damaged entry. Sets *next_ret to the
// next entry's offset if it can be found.
static int split_entry(const struct cfi_table *table, uint64_t offset, size_t max_size,
		       Dwarf_Off *next_ret, Dwarf_CFI_Entry *entry_ret)
{
	const unsigned char identity[EI_NIDENT] = {
		[EI_CLASS] = table->is_64_bit ? ELFCLASS64 : ELFCLASS32, [EI_DATA] = ELFDATA2LSB
	};
	if (offset >= table->section.size)
		return -1;
	Elf_Data data = { .d_buf = table->section.data,
			  .d_size = MIN(table->section.size, offset + max_size) };
	return dwarf_next_cfi(identity, &data, table->kind == CFI_EH_FRAME, offset, next_ret,
			      entry_ret);
}

static struct cursor cursor_between(const uint8_t *start, const uint8_t *end)
{
	return start <= end ? cursor_over(start, (size_t)(end - start))
			    : (struct cursor){ .failed = true };
}

static bool read_cie(const struct cfi_table *table, uint64_t offset, struct cfi_entry *entry_ret)
{
	Dwarf_Off next;
	Dwarf_CFI_Entry split;
	if (split_entry(table, offset, CIE_MAX_BYTES, &next, &split) != 0 ||
	    !dwarf_cfi_cie_p(&split))
		return false;
	const Dwarf_CIE *cie = &split.cie;
	*entry_ret = (struct cfi_entry){
		.code_alignment = cie->code_alignment_factor,
		.data_alignment = cie->data_alignment_factor,
		.return_register = cie->return_address_register,
		.has_augmentation_data = cie->augmentation[0] == 'z',
		.initial_instructions =
			cursor_between(cie->initial_instructions, cie->initial_instructions_end),
	};
	struct cursor data = cursor_between(cie->augmentation_data, cie->initial_instructions_end);
	const char *letter = cie->augmentation + entry_ret->has_augmentation_data;
	for (; *letter; letter++) {
		if (*letter == 'R')
			entry_ret->address_encoding = cursor_uint(&data, 1);
		else if (*letter == 'L')
			cursor_take(&data, 1);
		else if (*letter == 'P')
			cfi_read_address(table, &data, cursor_uint(&data, 1) & 0x0f);
		else if (*letter == 'S')
			entry_ret->is_signal_frame = true;
		else if (*letter != 'B' && *letter != 'G') // arm64's signing key and memory tags
			return false;
	}
	return !data.failed && !entry_ret->initial_instructions.failed;
}

// Completes an entry that read_cie() began.
static bool read_fde(const struct cfi_table *table, const Dwarf_FDE *fde, struct cfi_entry *entry)
{
	struct cursor body = cursor_between(fde->start, fde->end);
	if (body.failed)
		return false;
	entry->start = cfi_read_address(table, &body, entry->address_encoding);
	entry->size = cfi_read_address(table, &body, entry->address_encoding & 0x0f);
	if (entry->has_augmentation_data)
		cursor_take(&body, cursor_uleb(&body));
	entry->instructions = body;
	return !body.failed;
}

bool cfi_table_entry(const struct cfi_table *table, const struct range *function,
		     struct cfi_entry *entry_ret)
{
	Dwarf_Off next;
	Dwarf_CFI_Entry split;
	return split_entry(table, function->value, SECTION_MAX_BYTES, &next, &split) == 0 &&
	       read_cie(table, split.fde.CIE_pointer, entry_ret) &&
	       read_fde(table, &split.fde, entry_ret);
}

// Linkers leave the FDEs of functions that they discarded, at address 0 or -1.
static bool is_linked(const struct elf_layout *layout, const struct cfi_entry *entry)
{
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct elf_segment *segment = &layout->segments[i];
		if (segment->executable && entry->start - segment->address < segment->memory_size)
			return entry->start && entry->size && entry->size <= UINT32_MAX;
	}
	return false;
}

// Not every file has the index in .eh_frame_hdr, and it lacks the sizes that show what code is
// left without rules.
static void build_index(struct cfi_table *table, const struct elf_layout *layout)
{
	struct cfi_entry entry;
	Dwarf_Off cie_offset = (Dwarf_Off)-1;
	bool cie_is_sound = false;
	for (Dwarf_Off offset = 0, next = 0; table->functions.ranges.count < FUNCTIONS_MAX;
	     offset = next) {
		Dwarf_CFI_Entry split;
		int status = split_entry(table, offset, SECTION_MAX_BYTES, &next, &split);
		if (status > 0 || next <= offset)
			break;
		if (status < 0 || dwarf_cfi_cie_p(&split))
			continue;
		if (split.fde.CIE_pointer != cie_offset) {
			cie_offset = split.fde.CIE_pointer;
			cie_is_sound = read_cie(table, cie_offset, &entry);
		}
		if (cie_is_sound && read_fde(table, &split.fde, &entry) &&
		    is_linked(layout, &entry))
			range_table_add(&table->functions,
					(struct range){ .start = entry.start,
							.end = entry.start + entry.size,
							.value = offset });
	}
	range_table_sort(&table->functions);
	if (!table->functions.ranges.count)
		cfi_table_deinit(table);
}

void cfi_table_load(struct cfi_table *table, struct elf_file *file, enum cfi_kind kind)
{
	const struct elf_section *found =
		elf_file_section(file, kind == CFI_EH_FRAME ? ".eh_frame" : ".debug_frame");
	if (!found)
		return;
	// Without section headers, .eh_frame is taken to fill the rest of its segment.
	struct elf_section section = *found;
	section.size = MIN(section.size, SECTION_MAX_BYTES);
	if (elf_file_content_size(file, &section) > SECTION_MAX_BYTES)
		return;
	*table = (struct cfi_table){ .section = elf_file_read(file, &section),
				     .section_address = section.address,
				     .kind = kind,
				     .is_64_bit = file->layout.is_64_bit };
	build_index(table, &file->layout);
}

void cfi_table_deinit(struct cfi_table *table)
{
	bytes_free(&table->section);
	range_table_deinit(&table->functions);
	*table = (struct cfi_table){ 0 };
}

size_t cfi_table_memory(const struct cfi_table *table)
{
	return table->section.size + table->functions.ranges.capacity * sizeof(struct range);
}

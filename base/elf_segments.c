#include "base/elf_segments.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/cursor.h"
#include "base/macros.h"

struct dynamic_tables {
	uint64_t symbols, strings, strings_size, hash, gnu_hash;
};

// Describes up to `size` bytes from an address, as far as its segment goes.
static struct elf_section section_from(const struct elf_file *file, uint64_t address, uint64_t size)
{
	struct elf_section section = { .name = "", .type = SHT_PROGBITS, .address = address };
	for (size_t i = 0; address && i < file->layout.segment_count; i++) {
		const struct elf_segment *segment = &file->layout.segments[i];
		uint64_t into = address - segment->address;
		if (into >= segment->file_size || segment->offset + into >= file->size)
			continue;
		section.offset = segment->offset + into;
		section.size =
			MIN(size, MIN(segment->file_size - into, file->size - section.offset));
	}
	return section;
}

static struct bytes read_from(struct elf_file *file, uint64_t address, uint64_t size)
{
	struct elf_section section = section_from(file, address, size);
	return elf_file_read(file, &section);
}

static struct dynamic_tables read_dynamic(struct elf_file *file, const GElf_Phdr *header)
{
	AUTO(bytes_free) struct bytes entries = read_from(file, header->p_vaddr, header->p_filesz);
	struct cursor cursor = cursor_over(entries.data, entries.size);
	struct dynamic_tables tables = { 0 };
	size_t word = elf_file_word_size(file);
	for (uint64_t tag; (tag = cursor_uint(&cursor, word)) != DT_NULL;) {
		uint64_t value = cursor_uint(&cursor, word);
		if (tag == DT_SYMTAB)
			tables.symbols = value;
		else if (tag == DT_STRTAB)
			tables.strings = value;
		else if (tag == DT_STRSZ)
			tables.strings_size = value;
		else if (tag == DT_HASH)
			tables.hash = value;
		else if (tag == DT_GNU_HASH)
			tables.gnu_hash = value;
	}
	return tables;
}

// Only the hash tables say how many symbols there are: the GNU one, by where its last chain ends.
static uint64_t count_symbols(struct elf_file *file, const struct dynamic_tables *tables)
{
	AUTO(bytes_free)
	struct bytes table = tables->hash ? read_from(file, tables->hash, 8)
					  : read_from(file, tables->gnu_hash, 8 * MIB);
	struct cursor cursor = cursor_over(table.data, table.size);
	uint64_t buckets = cursor_uint(&cursor, 4), unhashed = cursor_uint(&cursor, 4);
	if (tables->hash)
		return unhashed;

	uint64_t filter_words = cursor_uint(&cursor, 4), last = 0;
	cursor_take(&cursor, 4 + filter_words * elf_file_word_size(file));
	for (uint64_t i = 0; i < buckets && !cursor.failed; i++) {
		uint64_t first = cursor_uint(&cursor, 4);
		last = MAX(last, first);
	}
	if (last < unhashed)
		return unhashed;
	cursor_take(&cursor, (last - unhashed) * 4);
	while (!(cursor_uint(&cursor, 4) & 1) && !cursor.failed)
		last++;
	return cursor.failed ? 0 : last + 1;
}

static void add_dynamic_symbols(struct elf_file *file, const GElf_Phdr *header)
{
	struct dynamic_tables tables = read_dynamic(file, header);
	size_t entry_size = file->layout.is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	struct elf_section symbols =
		section_from(file, tables.symbols, count_symbols(file, &tables) * entry_size);
	symbols.type = SHT_DYNSYM;
	symbols.link = (uint32_t)file->sections.count;
	if (ARRAY_PUSH(&file->sections, section_from(file, tables.strings, tables.strings_size)) ==
	    0)
		(void)ARRAY_PUSH(&file->sections, symbols);
}

static void add_eh_frame(struct elf_file *file, const GElf_Phdr *header)
{
	AUTO(bytes_free) struct bytes start = read_from(file, header->p_vaddr, 8);
	if (start.size < 8 || start.data[1] != (DW_EH_PE_pcrel | DW_EH_PE_sdata4))
		return;
	struct cursor pointer = cursor_over(start.data + 4, 4);
	uint64_t address = header->p_vaddr + 4 + (uint64_t)cursor_int(&pointer, 4);
	struct elf_section frames = section_from(file, address, UINT64_MAX);
	frames.name = ".eh_frame";
	(void)ARRAY_PUSH(&file->sections, frames);
}

void elf_segments_find_sections(struct elf_file *file, Elf *elf)
{
	file->sections.count = 0;
	GElf_Phdr header;
	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_DYNAMIC)
			add_dynamic_symbols(file, &header);
		else if (header.p_type == PT_GNU_EH_FRAME)
			add_eh_frame(file, &header);
	}
}

#include "client/symbols/plt.h"

#include "base/cursor.h"
#include "base/id_map.h"
#include "base/macros.h"
#include "client/symbols/names.h"

#define X86_STUB_MAX 16
#define ARM64_STUB_MAX 24
#define ARM64_BTI_C 0xd503245f

struct loader {
	struct plt *plt;
	struct elf_file *file;
	struct symbol_table *symbols;
	struct bytes dynamic_symbols;
	struct id_map stub_by_slot; // an index into the stubs, plus 1
	uint64_t got; // what %ebx holds in 32-bit code
};

static bool skip(struct cursor *code, const char *opcode)
{
	size_t length = strlen(opcode);
	return code->left >= length && memcmp(code->next, opcode, length) == 0 &&
	       cursor_take(code, length);
}

// These return the slot that a stub at the start of `code` jumps through, or 0 if none is there.
static uint64_t decode_x86(const struct loader *loader, struct cursor *code, uint64_t address)
{
	size_t size = code->left;
	if (!skip(code, "\xf3\x0f\x1e\xfa")) // endbr64
		skip(code, "\xf3\x0f\x1e\xfb"); // endbr32
	if (skip(code, "\x41\xbb") || skip(code, "\xb9")) // mold: mov $index, %r11d or %ecx
		cursor_take(code, 4);
	skip(code, "\xf2"); // bnd
	if (skip(code, "\xff\xa3")) // jmp *offset(%ebx)
		return loader->got + (uint64_t)cursor_int(code, 4);
	// jmp *slot, or before a retpoline, mov slot, %r11
	if (!skip(code, "\xff\x25") && !skip(code, "\x4c\x8b\x1d"))
		return 0;
	int64_t operand = cursor_int(code, 4);
	if (loader->file->layout.machine == EM_386)
		return (uint32_t)operand;
	return address + (size - code->left) + (uint64_t)operand;
}

static uint64_t decode_arm64(struct cursor *code, uint64_t address)
{
	uint64_t adrp = cursor_uint(code, 4);
	if (adrp == ARM64_BTI_C) {
		adrp = cursor_uint(code, 4);
		address += 4;
	}
	uint64_t ldr = cursor_uint(code, 4);
	// adrp x16, page; ldr x17, [x16, offset]
	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
	uint64_t distance = (uint64_t)((int64_t)(pages << 43) >> 31);
	return (address & ~(uint64_t)0xfff) + distance + (ldr >> 10 & 0xfff) * 8;
}

static void find_stubs(struct loader *loader, const struct elf_section *section)
{
	AUTO(bytes_free) struct bytes code = elf_file_read(loader->file, section);
	bool is_arm64 = loader->file->layout.machine == EM_AARCH64;
	size_t alignment = is_arm64 ? 4 : 8, size_max = is_arm64 ? ARM64_STUB_MAX : X86_STUB_MAX;
	struct range_table *stubs = &loader->plt->stubs;
	for (size_t at = 0; at < code.size;) {
		struct cursor cursor = cursor_over(code.data + at, code.size - at);
		uint64_t start = section->address + at;
		uint64_t slot = is_arm64 ? decode_arm64(&cursor, start)
					 : decode_x86(loader, &cursor, start);
		if (!slot || cursor.failed) {
			at += alignment;
			continue;
		}
		// Where stubs are shorter than this, the next one's start ends them.
		uint64_t end = start + MIN(size_max, code.size - at);
		range_table_add(stubs, (struct range){ .start = start, .end = end });
		(void)id_map_set_number(&loader->stub_by_slot, slot, stubs->ranges.count);
		at = ALIGN_UP(code.size - cursor.left, alignment);
	}
}

static const char *target_name(struct loader *loader, uint64_t symbol_index, uint64_t addend)
{
	Elf64_Sym symbol;
	if (symbol_index &&
	    symbol_table_entry(loader->file, &loader->dynamic_symbols, symbol_index, &symbol))
		return bytes_string(&loader->plt->names, symbol.st_name);
	// An indirect function: the addend is its resolver, which bears its name.
	struct range_table *functions = &loader->symbols->functions;
	const struct range *resolver = range_table_find(functions, addend);
	if (!resolver || resolver->start != addend)
		return NULL;
	return name_choose_alias(functions, resolver, addend);
}

// A relocation without an addend keeps it in the slot.
static uint64_t read_slot(struct loader *loader, uint64_t slot)
{
	const struct elf_section *got = elf_file_section_at(loader->file, slot);
	if (!got)
		return 0;
	struct elf_section word = { .name = "",
				    .offset = got->offset + (slot - got->address),
				    .size = elf_file_word_size(loader->file) };
	uint64_t value = 0;
	return elf_file_read_into(loader->file, &word, &value, word.size) ? value : 0;
}

static void name_stubs(struct loader *loader, const struct elf_section *section)
{
	AUTO(bytes_free) struct bytes relocations = elf_file_read(loader->file, section);
	struct cursor cursor = cursor_over(relocations.data, relocations.size);
	size_t word = elf_file_word_size(loader->file);
	while (cursor.left) {
		uint64_t slot = cursor_uint(&cursor, word), info = cursor_uint(&cursor, word);
		uint64_t addend = section->type == SHT_RELA ? cursor_uint(&cursor, word) : 0;
		uint64_t stub = id_map_get_number(&loader->stub_by_slot, slot);
		if (!stub || cursor.failed)
			continue;
		uint64_t symbol_index = word == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
		if (section->type == SHT_REL && !symbol_index)
			addend = read_slot(loader, slot);
		loader->plt->stubs.ranges.items[stub - 1].name =
			target_name(loader, symbol_index, addend);
		id_map_remove(&loader->stub_by_slot, slot);
	}
}

void plt_load(struct plt *plt, struct elf_file *file, struct symbol_table *symbols)
{
	static const char *const stub_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	static const char *const relocation_sections[] = { ".rela.plt", ".rel.plt",  ".rela.iplt",
							   ".rel.iplt", ".rela.dyn", ".rel.dyn" };
	const struct elf_section *dynamic = elf_file_section_of_type(file, SHT_DYNSYM);
	const struct elf_section *got = elf_file_section(file, ".got.plt");
	got = got ? got : elf_file_section(file, ".got");
	struct loader loader = { .plt = plt,
				 .file = file,
				 .symbols = symbols,
				 .dynamic_symbols = elf_file_read(file, dynamic),
				 .got = got ? got->address : 0 };
	plt->names = elf_file_read(file, elf_file_linked_section(file, dynamic));

	for (size_t i = 0; i < ARRAY_SIZE(stub_sections); i++) {
		const struct elf_section *section = elf_file_section(file, stub_sections[i]);
		if (section)
			find_stubs(&loader, section);
	}
	for (size_t i = 0; i < ARRAY_SIZE(relocation_sections) && loader.stub_by_slot.count; i++) {
		const struct elf_section *section = elf_file_section(file, relocation_sections[i]);
		if (section)
			name_stubs(&loader, section);
	}
	id_map_deinit(&loader.stub_by_slot);
	bytes_free(&loader.dynamic_symbols);
}

void plt_deinit(struct plt *plt)
{
	range_table_deinit(&plt->stubs);
	bytes_free(&plt->names);
}

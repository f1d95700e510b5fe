#include "base/go_elf.h"

#include "base/cursor.h"
#include "base/macros.h"

// Words of runtime.moduledata, which begins with a pointer to pclntab.
enum {
	MODULE_NAMES = 1,
	MODULE_TEXT = 22,
	// Releases add fields before these two, which stay side by side.
	MODULE_RODATA_FIRST = 37,
	MODULE_RODATA_LAST = 44,
	MODULE_WORDS,
};

struct module {
	uint64_t words[MODULE_WORDS + 1];
};

// Returns the table's address, or 0. Linked with C code, it can be merged into another section.
static uint64_t find_table(struct go_table *table, struct elf_file *file)
{
	static const char *const homes[] = { ".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro",
					     ".rodata" };
	for (size_t i = 0; i < ARRAY_SIZE(homes); i++) {
		const struct elf_section *section = elf_file_section(file, homes[i]);
		if (!section)
			continue;
		bool is_own_section = strstr(section->name, "gopclntab");
		if (is_own_section && go_table_init(table, elf_file_read(file, section)))
			return section->address;
		AUTO(bytes_free) struct bytes contents = elf_file_read(file, section);
		for (size_t at = 0; at < contents.size && file->budget >= contents.size; at += 4)
			if (go_table_version(contents.data + at, contents.size - at) >= GO_1_16 &&
			    go_table_init(table, elf_file_read_from(file, section->address + at)))
				return section->address + at;
	}
	return 0;
}

// In a position-independent file, lld leaves each pointer's value to its relocation alone.
static void relocate(struct elf_file *file, const struct elf_section *section, struct bytes *data)
{
	if (!file->layout.is_64_bit || data->size < 8)
		return;
	AUTO(bytes_free)
	struct bytes relocations = elf_file_read(file, elf_file_section(file, ".rela.dyn"));
	for (size_t at = 0; at + sizeof(Elf64_Rela) <= relocations.size; at += sizeof(Elf64_Rela)) {
		Elf64_Rela relocation;
		memcpy(&relocation, relocations.data + at, sizeof(relocation));
		uint64_t place = relocation.r_offset - section->address;
		if (!ELF64_R_SYM(relocation.r_info) && place <= data->size - 8)
			memcpy(data->data + place, &relocation.r_addend, 8);
	}
}

static bool find_module(const struct go_table *table, struct elf_file *file, uint64_t address,
			struct module *module_ret)
{
	const struct elf_section *section = elf_file_section(file, ".go.module");
	section = section ? section : elf_file_section(file, ".noptrdata");
	if (!section)
		return false;
	AUTO(bytes_free) struct bytes data = elf_file_read(file, section);
	relocate(file, section, &data);
	for (struct cursor cursor = cursor_over(data.data, data.size); cursor.left;) {
		struct cursor words = cursor;
		if (cursor_uint(&cursor, table->word_size) != address)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(module_ret->words); i++)
			module_ret->words[i] = cursor_uint(&words, table->word_size);
		if (module_ret->words[MODULE_NAMES] == address + table->names)
			return true;
	}
	return false;
}

// go:func.* follows the last pointer to the start of Go's read-only data, which is the lowest
// address in that part of the module.
static uint64_t find_function_data(const struct elf_file *file, const struct module *module)
{
	size_t rodata = 0;
	for (size_t i = MODULE_RODATA_FIRST; i <= MODULE_RODATA_LAST; i++) {
		const struct elf_section *section = elf_file_section_at(file, module->words[i]);
		if (section && !strcmp(section->name, ".rodata") &&
		    (!rodata || module->words[i] <= module->words[rodata]))
			rodata = i;
	}
	return rodata ? module->words[rodata + 1] : 0;
}

void go_elf_load(struct go_table *table, struct elf_file *file)
{
	if (!elf_file_section(file, ".noptrdata"))
		return;
	uint64_t address = find_table(table, file);
	struct module module;
	if (table->version < GO_1_18)
		return;
	if (find_module(table, file, address, &module)) {
		table->text_start = module.words[MODULE_TEXT];
		table->function_data = find_function_data(file, &module);
	} else if (!table->text_start) {
		go_table_deinit(table);
	}
}

#include "client/symbols/symbol_table.h"

#include <string.h>

#include "base/cursor.h"
#include "client/symbols/names.h"

#define VERSION_HIDDEN 0x8000

bool symbol_table_entry(const struct elf_file *file, const struct bytes *entries, uint64_t index,
			Elf64_Sym *symbol_ret)
{
	size_t size = file->layout.is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	if (index >= entries->size / size)
		return false;
	if (file->layout.is_64_bit) {
		memcpy(symbol_ret, entries->data + index * size, sizeof(*symbol_ret));
		return true;
	}
	Elf32_Sym narrow;
	memcpy(&narrow, entries->data + index * size, sizeof(narrow));
	*symbol_ret = (Elf64_Sym){ .st_name = narrow.st_name,
				   .st_info = narrow.st_info,
				   .st_shndx = narrow.st_shndx,
				   .st_value = narrow.st_value,
				   .st_size = narrow.st_size };
	return true;
}

static bool has_prefix(const char *name, const char *prefix)
{
	return strncmp(name, prefix, strlen(prefix)) == 0;
}

static enum name_rank rank_symbol(const Elf64_Sym *symbol, const char *name, bool is_old_version)
{
	// A debug file's table spells the version out: one '@' for an old one, two for the default.
	const char *version = memchr(name, '@', strnlen(name, 64));
	if (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL)
		return NAME_LOCAL;
	if (is_old_version || (version && version[1] != '@'))
		return NAME_OLD_VERSION;
	// Its alias, clock_gettime, would be taken for the C library's function that calls it.
	return has_prefix(name, "__vdso_") ? NAME_PREFERRED : NAME_EXPORTED;
}

static void add_label(struct symbol_table *table, const struct elf_file *file,
		      const Elf64_Sym *symbol, struct range range)
{
	// Assemblers and linkers leave marks that are not functions: $x, .Ltmp, __start_section.
	if (symbol->st_shndx >= file->sections.count || range.name[0] == '$' ||
	    range.name[0] == '.' || has_prefix(range.name, "__start_") ||
	    has_prefix(range.name, "__stop_"))
		return;
	const struct elf_section *section = &file->sections.items[symbol->st_shndx];
	if (!(section->flags & SHF_EXECINSTR) || range.start - section->address >= section->size)
		return;
	range.end = section->address + section->size;
	range_table_add(&table->labels, range);
}

static void add_symbol(struct symbol_table *table, const struct elf_file *file,
		       const Elf64_Sym *symbol, const char *name, bool is_old_version)
{
	if (!name[0] || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
		return;
	struct range range = { .start = symbol->st_value,
			       .end = symbol->st_value + symbol->st_size,
			       .name = name,
			       .value = rank_symbol(symbol, name, is_old_version) };
	int type = ELF64_ST_TYPE(symbol->st_info);
	if (type == STT_OBJECT)
		range_table_add(&table->variables, range);
	else if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE)
		return;
	else if (symbol->st_size)
		range_table_add(&table->functions, range);
	else
		add_label(table, file, symbol, range);
}

bool symbol_table_add(struct symbol_table *table, struct elf_file *file, uint32_t type)
{
	const struct elf_section *section = elf_file_section_of_type(file, type);
	struct bytes names = elf_file_read(file, elf_file_linked_section(file, section));
	if (!names.size || ARRAY_PUSH(&table->names, names) < 0) {
		bytes_free(&names);
		return false;
	}
	AUTO(bytes_free) struct bytes entries = elf_file_read(file, section);
	AUTO(bytes_free) struct bytes versions = { 0 };
	if (type == SHT_DYNSYM)
		versions = elf_file_read(file, elf_file_section_of_type(file, SHT_GNU_versym));

	struct cursor version = cursor_over(versions.data, versions.size);
	Elf64_Sym symbol;
	for (uint64_t i = 0; symbol_table_entry(file, &entries, i, &symbol); i++)
		add_symbol(table, file, &symbol, bytes_string(&names, symbol.st_name),
			   cursor_uint(&version, 2) & VERSION_HIDDEN);
	return entries.size > 0;
}

void symbol_table_deinit(struct symbol_table *table)
{
	range_table_deinit(&table->functions);
	range_table_deinit(&table->labels);
	range_table_deinit(&table->variables);
	for (size_t i = 0; i < table->names.count; i++)
		bytes_free(&table->names.items[i]);
	free(table->names.items);
}

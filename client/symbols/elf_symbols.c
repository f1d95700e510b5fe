#include "client/symbols/elf_symbols.h"

#include <inttypes.h>
#include <string.h>

#include "base/cfi_table.h"
#include "client/symbols/dwarf_frames.h"
#include "client/symbols/go_frames.h"
#include "client/symbols/mini_debug_info.h"
#include "client/symbols/names.h"
#include "client/symbols/plt.h"
#include "client/symbols/vdso.h"

struct elf_symbols {
	struct go_frames go;
	struct plt plt;
	struct symbol_table table;
	struct dwarf_frames *dwarf;
	struct range_table bounds;
};

static void load_tables(struct symbol_table *table, struct elf_file *program,
			struct elf_file *debug)
{
	bool has_full_table = debug && symbol_table_add(table, debug, SHT_SYMTAB);
	has_full_table = has_full_table || symbol_table_add(table, program, SHT_SYMTAB);
	// strip can be told to keep a few symbols, so even a full table may lack the exported ones.
	symbol_table_add(table, program, SHT_DYNSYM);
	AUTO(elf_file_cleanup)
	struct elf_file *embedded = has_full_table ? NULL : mini_debug_info_open(program);
	if (embedded)
		symbol_table_add(table, embedded, SHT_SYMTAB);
}

// Unwind rules, which stripping leaves in place, say where functions begin and end.
static void load_bounds(struct range_table *bounds, struct elf_file *file, enum cfi_kind kind)
{
	AUTO(cfi_table_deinit) struct cfi_table table = { 0 };
	cfi_table_load(&table, file, kind);
	range_table_add_all(bounds, &table.functions);
}

struct elf_symbols *elf_symbols_create(struct debug_files *debug_files,
				       const struct debug_request *request)
{
	struct elf_symbols *symbols = calloc(1, sizeof(*symbols));
	if (!symbols)
		return NULL;
	AUTO(debug_match_deinit) struct debug_match debug = debug_files_find(debug_files, request);
	struct elf_file *program = request->program ? request->program : debug.file;
	if (!program)
		return symbols;

	load_tables(&symbols->table, program, debug.file);
	plt_load(&symbols->plt, program, &symbols->table);
	go_frames_load(&symbols->go, program);
	load_bounds(&symbols->bounds, program, CFI_EH_FRAME);
	load_bounds(&symbols->bounds, debug.file ? debug.file : program, CFI_DEBUG_FRAME);
	if (strcmp(request->path, "[vdso]") == 0)
		vdso_name_bodies(program, &symbols->table.functions, &symbols->bounds);

	// Go's own table says all that its DWARF does. Only C code brings an .eh_frame.
	bool is_all_go = symbols->go.function_data.size && !elf_file_section(program, ".eh_frame");
	struct elf_file *described = debug.file ? debug.file : program;
	if (!is_all_go && elf_file_section(described, ".debug_info"))
		symbols->dwarf = dwarf_frames_create(described, debug.supplement);
	return symbols;
}

void elf_symbols_destroy(struct elf_symbols *symbols)
{
	if (!symbols)
		return;
	go_frames_deinit(&symbols->go);
	plt_deinit(&symbols->plt);
	symbol_table_deinit(&symbols->table);
	dwarf_frames_destroy(symbols->dwarf);
	range_table_deinit(&symbols->bounds);
	free(symbols);
}

static void name_function(struct answer *answer, uint64_t start, const char *linker_name,
			  const char *suffix)
{
	AUTO_FREE char *name = name_for_display(linker_name);
	AUTO_FREE char *whole = NULL;
	if (!name || !name[0] || asprintf(&whole, "%s%s", name, suffix) < 0) {
		whole = NULL;
		return;
	}
	answer->symbol.start = start;
	answer_name_function(answer, whole);
}

// A label has no size. It reaches no further than the next sign of another function.
static const struct range *find_label(struct elf_symbols *symbols, uint64_t address)
{
	const struct range *label = range_table_floor(&symbols->table.labels, address);
	if (!label || address >= label->end)
		return NULL;
	const struct range *function = range_table_floor(&symbols->table.functions, address);
	if (function && function->start >= label->start)
		return NULL;
	const struct range *bounds = range_table_floor(&symbols->bounds, address);
	if (bounds && (bounds->start > label->start ||
		       (bounds->end > label->start && bounds->end <= address)))
		return NULL;
	return label;
}

void elf_symbols_lookup(struct elf_symbols *symbols, uint64_t address, struct answer *answer)
{
	if (go_frames_lookup(&symbols->go, address, answer))
		return;
	const struct range *stub = range_table_find(&symbols->plt.stubs, address);
	if (stub && stub->name) {
		name_function(answer, stub->start, stub->name, "@plt");
		return;
	}
	if (symbols->dwarf)
		dwarf_frames_lookup(symbols->dwarf, address, answer);

	// A symbol's name is better than DWARF's: it is the exported one, and has its namespace.
	const struct range_table *table = &symbols->table.functions;
	const struct range *symbol = range_table_find(&symbols->table.functions, address);
	const struct symbol *so_far = answer_finish(answer);
	if (!symbol && so_far->frames[so_far->frame_count - 1].function)
		return;
	if (!symbol) {
		table = &symbols->table.labels;
		symbol = find_label(symbols, address);
	}
	if (symbol) {
		name_function(answer, symbol->start, name_choose_alias(table, symbol, address), "");
		return;
	}
	const struct range *bounds = stub ? stub : range_table_find(&symbols->bounds, address);
	if (bounds)
		answer->symbol.start = bounds->start;
}

void elf_symbols_variable(struct elf_symbols *symbols, uint64_t address, struct answer *answer)
{
	struct range_table *variables = &symbols->table.variables;
	const struct range *variable = range_table_find(variables, address);
	if (!variable)
		return;
	char offset[24] = "";
	if (address > variable->start)
		snprintf(offset, sizeof(offset), "+0x%" PRIx64, address - variable->start);
	name_function(answer, variable->start, name_choose_alias(variables, variable, address),
		      offset);
}

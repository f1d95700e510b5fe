#include "client/symbols/dwarf_frames.h"

#include <dwarf.h>
#include <limits.h>
#include <string.h>

#include "base/id_map.h"
#include "base/macros.h"
#include "base/range_table.h"
#include "client/symbols/dwarf_image.h"
#include "client/symbols/names.h"

#define DEPTH_MAX 256

// A range's value is the offset of a DIE.
struct dwarf_frames {
	struct dwarf_image image, supplement;
	// clang and rustc leave units out of .debug_aranges, but asking each unit costs more.
	struct range_table units;
	bool has_all_units;
	struct id_map functions_by_unit; // a struct range_table each, made at the unit's first use
	// Entries can share one long list, so damage could multiply ranges far beyond the file's
	// size.
	size_t ranges_left;
};

struct place {
	const char *file;
	uint32_t line;
};

// Linkers leave the code that they discard at 0 or 1.
static bool is_kept(Dwarf_Addr start)
{
	return start > 1;
}

static void add_ranges(struct dwarf_frames *frames, struct range_table *table, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t at = 0;
	     frames->ranges_left && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		frames->ranges_left--;
		struct range range = { .start = start, .end = end, .value = dwarf_dieoffset(die) };
		if (is_kept(start) && start < end)
			range_table_add(table, range);
	}
}

static void add_listed_units(struct dwarf_frames *frames)
{
	Dwarf_Aranges *listed;
	size_t count;
	if (dwarf_getaranges(frames->image.dwarf, &listed, &count) < 0)
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off unit;
		if (dwarf_getarangeinfo(dwarf_onearange(listed, i), &start, &size, &unit) == 0 &&
		    is_kept(start))
			range_table_add(&frames->units, (struct range){ .start = start,
									.end = start + size,
									.value = unit });
	}
}

static void add_unlisted_units(struct dwarf_frames *frames)
{
	AUTO(id_map_deinit) struct id_map listed = { 0 };
	for (size_t i = 0; i < frames->units.ranges.count; i++)
		(void)id_map_set_number(&listed, frames->units.ranges.items[i].value, 1);
	Dwarf *dwarf = frames->image.dwarf;
	size_t header_size;
	for (Dwarf_Off at = 0, next;
	     dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0 && next > at;
	     at = next) {
		Dwarf_Die unit;
		if (!id_map_get_number(&listed, at + header_size) &&
		    dwarf_offdie(dwarf, at + header_size, &unit))
			add_ranges(frames, &frames->units, &unit);
	}
	frames->has_all_units = true;
}

static bool find_unit(struct dwarf_frames *frames, uint64_t address, Dwarf_Die *unit_ret)
{
	const struct range *range = range_table_find(&frames->units, address);
	if (!range && !frames->has_all_units) {
		add_unlisted_units(frames);
		range = range_table_find(&frames->units, address);
	}
	return range && dwarf_offdie(frames->image.dwarf, range->value, unit_ret);
}

static bool can_hold_functions(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
	       tag == DW_TAG_lexical_block || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
	       tag == DW_TAG_enumeration_type;
}

static void add_functions(struct dwarf_frames *frames, struct range_table *table, Dwarf_Die *unit)
{
	Dwarf_Die path[DEPTH_MAX];
	int depth = dwarf_child(unit, &path[0]) == 0 ? 0 : -1;
	// Entries only ever follow one another, whatever a damaged sibling pointer says.
	for (const void *previous = unit->addr; depth >= 0 && path[depth].addr > previous;) {
		Dwarf_Die *die = &path[depth];
		previous = die->addr;
		int tag = dwarf_tag(die);
		if (tag == DW_TAG_subprogram)
			add_ranges(frames, table, die);
		if (can_hold_functions(tag) && depth + 1 < DEPTH_MAX &&
		    dwarf_child(die, die + 1) == 0) {
			depth++;
			continue;
		}
		while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
			depth--;
	}
}

static const struct range *find_function(struct dwarf_frames *frames, Dwarf_Die *unit,
					 uint64_t address)
{
	struct range_table *table = id_map_get(&frames->functions_by_unit, dwarf_dieoffset(unit));
	if (!table) {
		table = calloc(1, sizeof(*table));
		if (!table ||
		    id_map_set(&frames->functions_by_unit, dwarf_dieoffset(unit), table) < 0) {
			free(table);
			return NULL;
		}
		add_functions(frames, table, unit);
	}
	return range_table_find(table, address);
}

// Follows the scopes around `address` inwards from chain[0], and keeps the inlined calls.
static size_t find_inlined(Dwarf_Die chain[DEPTH_MAX], uint64_t address)
{
	size_t count = 1;
	Dwarf_Die die;
	int status = dwarf_child(&chain[0], &die);
	while (status == 0 && count < DEPTH_MAX) {
		int tag = dwarf_tag(&die);
		bool is_scope = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
				tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
		if (!is_scope || dwarf_haspc(&die, address) <= 0) {
			status = dwarf_siblingof(&die, &die);
			continue;
		}
		if (tag == DW_TAG_inlined_subroutine)
			chain[count++] = die;
		status = dwarf_child(&die, &die);
	}
	return count;
}

static const char *inherited_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static char *function_name(Dwarf_Die *die)
{
	const char *linker_name = inherited_string(die, DW_AT_linkage_name);
	if (!linker_name)
		linker_name = inherited_string(die, DW_AT_MIPS_linkage_name);
	const char *name = inherited_string(die, DW_AT_name);
	// In C, a linkage name is an assembler alias such as __GI_strlen.
	bool is_mangled =
		linker_name && (!strncmp(linker_name, "_Z", 2) || !strncmp(linker_name, "_R", 2));
	if (linker_name && (is_mangled || !name))
		return name_for_display(linker_name);
	return name ? strndup(name, SYMBOL_NAME_MAX) : NULL;
}

static struct place line_place(Dwarf_Die *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(unit, address);
	int line;
	if (!row || dwarf_lineno(row, &line) < 0)
		return (struct place){ 0 };
	return (struct place){ dwarf_linesrc(row, NULL, NULL), (uint32_t)line };
}

static struct place call_place(Dwarf_Die *unit, Dwarf_Die *call)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line = 0;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &file) < 0 ||
	    dwarf_getsrcfiles(unit, &files, NULL) < 0)
		return (struct place){ 0 };
	dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
	return (struct place){ dwarf_filesrc(files, file, NULL, NULL), (uint32_t)line };
}

static void add_frame(struct answer *answer, Dwarf_Die *unit, Dwarf_Die *function,
		      struct place place)
{
	// libdw has joined the file to its own directory, which may be relative to the unit's.
	char path[2 * PATH_MAX];
	const char *directory = inherited_string(unit, DW_AT_comp_dir);
	size_t length = directory ? strnlen(directory, PATH_MAX) : 0;
	if (place.file && place.file[0] != '/' && length &&
	    (strncmp(place.file, directory, length) != 0 || place.file[length] != '/')) {
		snprintf(path, sizeof(path), "%.*s/%.*s", (int)length, directory, PATH_MAX,
			 place.file);
		place.file = path;
	}
	AUTO_FREE char *name = function ? function_name(function) : NULL;
	answer_add_frame(answer, name, place.file, place.line);
}

void dwarf_frames_lookup(struct dwarf_frames *frames, uint64_t address, struct answer *answer)
{
	Dwarf_Die unit, chain[DEPTH_MAX];
	if (!find_unit(frames, address, &unit))
		return;
	struct place place = line_place(&unit, address);
	const struct range *function = find_function(frames, &unit, address);
	if (!function || !dwarf_offdie(frames->image.dwarf, function->value, &chain[0])) {
		add_frame(answer, &unit, NULL, place);
		return;
	}
	answer->symbol.start = function->start;
	for (size_t i = find_inlined(chain, address); i-- > 0;) {
		add_frame(answer, &unit, &chain[i], place);
		place = call_place(&unit, &chain[i]);
	}
}

struct dwarf_frames *dwarf_frames_create(struct elf_file *file, struct elf_file *supplement)
{
	struct dwarf_frames *frames = calloc(1, sizeof(*frames));
	if (!frames)
		return NULL;
	dwarf_image_load(&frames->image, file);
	if (!frames->image.dwarf) {
		dwarf_frames_destroy(frames);
		return NULL;
	}
	if (supplement)
		dwarf_image_load(&frames->supplement, supplement);
	if (frames->supplement.dwarf)
		dwarf_setalt(frames->image.dwarf, frames->supplement.dwarf);
	frames->ranges_left = frames->image.memory.size;
	add_listed_units(frames);
	return frames;
}

void dwarf_frames_destroy(struct dwarf_frames *frames)
{
	if (!frames)
		return;
	ID_MAP_FOREACH(&frames->functions_by_unit, entry) {
		range_table_deinit(entry->pointer);
		free(entry->pointer);
	}
	id_map_deinit(&frames->functions_by_unit);
	range_table_deinit(&frames->units);
	dwarf_image_deinit(&frames->image);
	dwarf_image_deinit(&frames->supplement);
	free(frames);
}

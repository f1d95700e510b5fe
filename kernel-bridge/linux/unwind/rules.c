#include "kernel-bridge/linux/unwind/rules.h"

#include "base/go_elf.h"
#include "base/id_map.h"
#include "base/macros.h"
#include "kernel-bridge/linux/unwind/bare_code.h"
#include "kernel-bridge/linux/unwind/cfi_program.h"
#include "kernel-bridge/linux/unwind/go_rules.h"
#include "kernel-bridge/linux/unwind/inference.h"

#define CACHED_RULES_MAX (64 * KIB)
#define HOTSPOT_NAMES_MAX_BYTES (256 * KIB)

struct unwind_rules {
	struct id_map cache; // to struct frame_rule, cut to its size
	size_t cached_bytes;
	struct elf_layout layout;
	struct cfi_table tables[CFI_KINDS];
	struct go_table go;
	struct bare_code bare_code;
	bool is_hotspot;
};

static void load_tables(struct unwind_rules *rules, struct elf_file *file)
{
	cfi_table_load(&rules->tables[CFI_EH_FRAME], file, CFI_EH_FRAME);
	if (file->layout.is_64_bit)
		go_elf_load(&rules->go, file);
	// Go's .debug_frame says less than its own table, and is wrong where stacks change.
	if (rules->go.version == GO_NONE)
		cfi_table_load(&rules->tables[CFI_DEBUG_FRAME], file, CFI_DEBUG_FRAME);
}

static void load_bare_code(struct unwind_rules *rules, struct elf_file *file)
{
	AUTO(range_table_deinit) struct range_table described = { 0 };
	for (size_t kind = 0; kind < CFI_KINDS; kind++)
		range_table_add_all(&described, &rules->tables[kind].functions);
	struct go_function function;
	for (uint64_t i = 0; i < rules->go.function_count; i++)
		if (go_table_function(&rules->go, i, &function) && go_rules_cover(&function))
			range_table_add(&described, (struct range){ function.entry, function.end });
	bare_code_load(&rules->bare_code, file, &described);
}

static bool is_hotspot(struct elf_file *file)
{
	static const char export[] = "gHotSpotVMStructs";
	const struct elf_section *section = elf_file_section(file, ".dynstr");
	if (!section || section->size > HOTSPOT_NAMES_MAX_BYTES)
		return false;
	AUTO(bytes_free) struct bytes names = elf_file_read(file, section);
	return names.size && memmem(names.data, names.size, export, sizeof(export));
}

bool unwind_rules_hold_code(const struct unwind_rules *rules, uint64_t offset)
{
	for (size_t i = 0; i < rules->layout.segment_count; i++) {
		const struct elf_segment *segment = &rules->layout.segments[i];
		if (segment->executable && offset - segment->offset < segment->file_size)
			return true;
	}
	return false;
}

bool unwind_rules_are_hotspots(const struct unwind_rules *rules)
{
	return rules->is_hotspot;
}

struct unwind_rules *unwind_rules_load(int fd)
{
	AUTO(elf_file_cleanup) struct elf_file *file = elf_file_borrow(fd);
	struct unwind_rules *rules = file ? calloc(1, sizeof(*rules)) : NULL;
	if (!rules)
		return NULL;
	const struct elf_layout *layout = &file->layout;
	rules->layout = *layout;
	if (layout->machine != (layout->is_64_bit ? ARCH_MACHINE : ARCH_MACHINE_32))
		return rules;
	load_tables(rules, file);
	load_bare_code(rules, file);
	rules->is_hotspot = is_hotspot(file);
	return rules;
}

static void empty_cache(struct unwind_rules *rules)
{
	id_map_free_all(&rules->cache);
	rules->cached_bytes = 0;
}

void unwind_rules_destroy(struct unwind_rules *rules)
{
	if (!rules)
		return;
	empty_cache(rules);
	for (size_t i = 0; i < CFI_KINDS; i++)
		cfi_table_deinit(&rules->tables[i]);
	go_table_deinit(&rules->go);
	bare_code_deinit(&rules->bare_code);
	free(rules);
}

size_t unwind_rules_memory(const struct unwind_rules *rules)
{
	return sizeof(*rules) + rules->cached_bytes +
	       rules->cache.capacity * sizeof(struct id_map_entry) +
	       cfi_table_memory(&rules->tables[CFI_EH_FRAME]) +
	       cfi_table_memory(&rules->tables[CFI_DEBUG_FRAME]) + rules->go.bytes.size +
	       rules->bare_code.size + rules->bare_code.runs.capacity * sizeof(struct bare_run);
}

static void make_rule(struct unwind_rules *rules, uint64_t offset, bool after_call, size_t *work,
		      struct frame_rule *rule_ret)
{
	// A call can be the last instruction of its function, so look within the call.
	uint64_t address;
	frame_rule_init(rule_ret, FRAME_UNKNOWN, 0);
	if (!elf_layout_address(&rules->layout, offset - after_call, &address))
		return;
	uint64_t next = address + after_call;

	if (go_rules_find(&rules->go, next, after_call, rule_ret))
		return;
	for (struct cfi_table *table = rules->tables; table < rules->tables + CFI_KINDS; table++) {
		const struct range *function = range_table_find(&table->functions, address);
		if (function) {
			cfi_program_run(table, function, address, work, rule_ret);
			return;
		}
	}
	const struct bare_run *run = bare_code_find(&rules->bare_code, address);
	struct code code = { 0 };
	if (run)
		code = (struct code){ run->bytes.data, run->bytes.size, run->address,
				      !rules->layout.is_64_bit };
	if (!run && rules->bare_code.trusts_frame_pointers) {
		frame_rule_init(rule_ret, FRAME_AS_IF_GENERATED, 0);
	} else if (after_call && (!run || !arch_may_follow_call(code, next - run->address)) &&
		   range_table_find(&rules->tables[CFI_EH_FRAME].functions, next)) {
		// A function's start, with only padding before it: makecontext() put it there as
		// the return address of a fibre's first function.
		frame_rule_init(rule_ret, FRAME_OUTERMOST, FRAME_NOT_CALLED);
	} else if (run) {
		struct inference_request request = { .code = code,
						     .at = next - run->address,
						     .after_call = after_call,
						     .entry = rules->layout.entry - run->address };
		(run->is_v8 ? infer_v8_rule : infer_rule)(&request, work, rule_ret);
	}
}

static const struct frame_rule *make_and_cache(struct unwind_rules *rules, uint64_t key,
					       size_t *work)
{
	struct frame_rule rule;
	make_rule(rules, key >> 1, key & 1, work, &rule);
	if (rules->cache.count == CACHED_RULES_MAX)
		empty_cache(rules);
	size_t size = frame_rule_size(&rule);
	AUTO_FREE void *copy = malloc(size);
	if (!copy || id_map_set(&rules->cache, key, copy) < 0)
		return &no_rule;
	rules->cached_bytes += size;
	return memcpy(TAKE_PTR(copy), &rule, size);
}

const struct frame_rule *unwind_rules_find(struct unwind_rules *rules, uint64_t offset,
					   bool after_call, size_t *work)
{
	uint64_t key = offset << 1 | after_call;
	const struct frame_rule *rule = id_map_get(&rules->cache, key);
	return LIKELY(rule) ? rule : make_and_cache(rules, key, work);
}

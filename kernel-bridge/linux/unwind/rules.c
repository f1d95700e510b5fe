#include "kernel-bridge/linux/unwind/rules.h"

#include <fcntl.h>

#include "base/id_map.h"
#include "base/macros.h"
#include "kernel-bridge/linux/unwind/bare_code.h"
#include "kernel-bridge/linux/unwind/cfi_program.h"
#include "kernel-bridge/linux/unwind/inference.h"

#define CACHED_RULES_MAX (64 * KIB)
#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id"

enum {
	EH_FRAME,
	DEBUG_FRAME,
	TABLE_COUNT
};

struct unwind_rules {
	struct id_map cache; // to struct frame_rule, cut to its size
	size_t cached_bytes;
	struct elf_layout layout;
	struct cfi_table tables[TABLE_COUNT];
	struct bare_code bare_code;
};

// Only root can write there, and the name is all hexadecimal, so the file under study cannot
// steer this to a path of its choice.
static void load_from_debug_file(struct unwind_rules *rules)
{
	const struct elf_layout *layout = &rules->layout;
	char id[2 * ELF_BUILD_ID_MAX + 1], path[sizeof(DEBUG_DIRECTORY) + sizeof(id) + 16];
	if (layout->build_id_size < 2)
		return;
	for (size_t i = 0; i < layout->build_id_size; i++)
		snprintf(id + 2 * i, 3, "%02x", layout->build_id[i]);
	snprintf(path, sizeof(path), DEBUG_DIRECTORY "/%.2s/%s.debug", id, id + 2);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO(elf_cleanup) Elf *elf = fd >= 0 ? elf_open(fd) : NULL;
	if (elf)
		cfi_table_load_debug_frame(&rules->tables[DEBUG_FRAME], elf, fd, layout);
}

static void load_bare_code(struct unwind_rules *rules, int fd)
{
	AUTO(array_cleanup) ARRAY(struct address_range) described = { 0 };
	for (const struct cfi_table *table = rules->tables; table < rules->tables + TABLE_COUNT;
	     table++) {
		for (size_t i = 0; i < table->functions.count; i++) {
			const struct cfi_function *function = &table->functions.items[i];
			struct address_range range = { function->start,
						       function->start + function->size };
			if (ARRAY_PUSH(&described, range) < 0)
				return;
		}
	}
	bare_code_load(&rules->bare_code, fd, &rules->layout, described.items, described.count);
}

struct unwind_rules *unwind_rules_load(int fd)
{
	AUTO(elf_cleanup) Elf *elf = elf_open(fd);
	AUTO_FREE struct unwind_rules *rules = calloc(1, sizeof(*rules));
	if (!elf || !rules || elf_layout_read(elf, &rules->layout) < 0)
		return NULL;
	if (rules->layout.machine != ARCH_MACHINE || !rules->layout.is_64_bit)
		return TAKE_PTR(rules);

	cfi_table_load_eh_frame(&rules->tables[EH_FRAME], elf, fd, &rules->layout);
	cfi_table_load_debug_frame(&rules->tables[DEBUG_FRAME], elf, fd, &rules->layout);
	if (!rules->tables[DEBUG_FRAME].functions.count)
		load_from_debug_file(rules);
	load_bare_code(rules, fd);
	return TAKE_PTR(rules);
}

static void empty_cache(struct unwind_rules *rules)
{
	ID_MAP_FOREACH(&rules->cache, entry)
		free(entry->pointer);
	id_map_deinit(&rules->cache);
	rules->cached_bytes = 0;
}

void unwind_rules_destroy(struct unwind_rules *rules)
{
	if (!rules)
		return;
	empty_cache(rules);
	for (size_t i = 0; i < TABLE_COUNT; i++)
		cfi_table_deinit(&rules->tables[i]);
	bare_code_deinit(&rules->bare_code);
	free(rules);
}

size_t unwind_rules_memory(const struct unwind_rules *rules)
{
	return sizeof(*rules) + rules->cached_bytes +
	       rules->cache.capacity * sizeof(struct id_map_entry) +
	       cfi_table_memory(&rules->tables[EH_FRAME]) +
	       cfi_table_memory(&rules->tables[DEBUG_FRAME]) + rules->bare_code.size +
	       rules->bare_code.runs.capacity * sizeof(struct elf_bytes);
}

static void make_rule(const struct unwind_rules *rules, uint64_t offset, bool after_call,
		      size_t *work, struct frame_rule *rule_ret)
{
	// A call can be the last instruction of its function, so look within the call.
	uint64_t address;
	frame_rule_init(rule_ret, FRAME_UNKNOWN, 0);
	if (!elf_layout_address(&rules->layout, offset - after_call, &address))
		return;
	uint64_t next = address + after_call;

	for (const struct cfi_table *table = rules->tables; table < rules->tables + TABLE_COUNT;
	     table++) {
		const struct cfi_function *function = cfi_table_find(table, address);
		if (function) {
			cfi_program_run(table, function, address, work, rule_ret);
			return;
		}
	}
	const struct elf_bytes *run = bare_code_find(&rules->bare_code, address);
	if (run) {
		struct inference_request request = { .code = { run->bytes, run->size },
						     .at = next - run->address,
						     .after_call = after_call,
						     .entry = rules->layout.entry - run->address };
		infer_rule(&request, work, rule_ret);
	} else if (after_call && cfi_table_find(&rules->tables[EH_FRAME], next)) {
		// A function's start, with only padding before it: makecontext() put it there as
		// the return address of a fibre's first function.
		frame_rule_init(rule_ret, FRAME_OUTERMOST, FRAME_NOT_CALLED);
	}
}

static const struct frame_rule *make_and_cache(struct unwind_rules *rules, uint64_t key,
					       size_t *work)
{
	static const struct frame_rule no_rule = { .kind = FRAME_UNKNOWN };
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

#include "client/symbols/vdso.h"

#include "base/cursor.h"

// Room for a landing pad, a frame that is set up and taken down again, and the jump.
#define THUNK_MAX 24

// Gives the target of the jump that a function ends with, or 0.
static uint64_t final_jump_target(const struct elf_file *file, const uint8_t *end, size_t size,
				  uint64_t end_address)
{
	struct cursor last_four = cursor_over(end - 4, 4);
	if (file->layout.machine == EM_AARCH64) {
		uint64_t instruction = cursor_uint(&last_four, 4);
		int64_t distance = (int64_t)(instruction << 38) >> 36;
		return instruction >> 26 == 0x05 ? end_address - 4 + (uint64_t)distance : 0;
	}
	if (size >= 5 && end[-5] == 0xe9)
		return end_address + (uint64_t)cursor_int(&last_four, 4);
	return end[-2] == 0xeb ? end_address + (uint64_t)(int8_t)end[-1] : 0;
}

void vdso_name_bodies(struct elf_file *file, struct range_table *functions,
		      struct range_table *bounds)
{
	const struct elf_section *text = elf_file_section(file, ".text");
	AUTO(bytes_free) struct bytes code = elf_file_read(file, text);
	AUTO(range_table_deinit) struct range_table bodies = { 0 };
	range_table_sort(functions); // now, so that the searches below move nothing
	for (size_t i = 0; text && i < functions->ranges.count; i++) {
		struct range thunk = functions->ranges.items[i];
		uint64_t size = thunk.end - thunk.start, end = thunk.end - text->address;
		if (size < 2 || size > THUNK_MAX || end < 5 || end > code.size)
			continue;
		uint64_t target = final_jump_target(file, code.data + end, size, thunk.end);
		const struct range *body = range_table_find(bounds, target);
		if (!body || body->start != target || range_table_find(functions, target))
			continue;
		thunk.start = body->start;
		thunk.end = body->end;
		range_table_add(&bodies, thunk);
	}
	range_table_add_all(functions, &bodies);
}

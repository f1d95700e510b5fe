// Puts a file through the symbolizer and the unwinder, for the tests and fuzzers of damaged files.
#pragma once

#include "base/elf_file.h"
#include "client/symbols/symbols.h"
#include "kernel-bridge/linux/unwind/arch.h"
#include "kernel-bridge/linux/unwind/unwind.h"

struct exercise_result {
	size_t named, with_lines, unwound;
};

static inline void exercise_find_code(void *rules, uint64_t address, struct unwind_code *code_ret)
{
	*code_ret = (struct unwind_code){ .kind = UNWIND_FILE, .end = UINT64_MAX, .rules = rules };
}

// The stack is full of return addresses near the leaf.
static inline bool exercise_unwinder(struct unwind_rules *rules, uint64_t offset)
{
	enum {
		STACK_ADDRESS = 1 << 28
	};
	static struct {
		struct stack_copy copy;
		uint64_t words[STACK_PAGE_SIZE / 8];
	} stack = { .copy = { .segments = { { STACK_ADDRESS, STACK_PAGE_SIZE } },
			      .resident = 1,
			      .page_count = 1,
			      .flags = STACK_IS_GO } };
	for (size_t i = 0; i < STACK_PAGE_SIZE / 8; i++)
		stack.words[i] = offset + i;
	for (size_t i = 0; i < STACK_REGISTERS; i++)
		stack.copy.registers[i] = STACK_ADDRESS + 256;
	stack.copy.registers[ARCH_PC] = offset;
	uint64_t frames[4];
	struct unwind_request request = { &stack.copy, exercise_find_code, rules, frames, 4 };
	return unwind_stack(&request).frame_count > 1;
}

// Tries `count` places, `step` bytes apart in the file. Closes `fd`.
static inline struct exercise_result exercise_elf(int fd, uint64_t offset, uint64_t step,
						  size_t count)
{
	struct exercise_result result = { 0 };
	struct unwind_rules *rules = unwind_rules_load(fd);
	struct symbolizer *symbolizer = symbolizer_create(NULL);
	struct symbol_file *file = symbol_file_open(
		symbolizer, &(struct symbol_file_origin){ .fd = fd, .path = "[vdso]" });
	for (; count--; offset += step) {
		uint64_t address = symbol_file_address(file, offset);
		const struct symbol *symbol = symbol_file_lookup(file, address);
		result.named += symbol->frames[symbol->frame_count - 1].function != NULL;
		result.with_lines += symbol->frames[0].line != 0;
		symbol_file_variable(file, address);
		result.unwound += rules && exercise_unwinder(rules, offset);
	}
	symbol_file_close(file);
	symbolizer_destroy(symbolizer);
	unwind_rules_destroy(rules);
	return result;
}

// The same bytes as a DWARF expression, as call frame instructions, and as machine code.
#include "base/macros.h"
#include "kernel-bridge/linux/unwind/cfi_program.h"
#include "kernel-bridge/linux/unwind/expression.h"
#include "kernel-bridge/linux/unwind/inference.h"

static struct {
	struct stack_copy copy;
	uint8_t page[STACK_PAGE_SIZE];
} stack = { .copy = { .segments = { { 0, STACK_PAGE_SIZE } }, .resident = 1, .page_count = 1 } };

static const struct frame leaf = { .stack = &stack.copy,
				   .word_mask = UINT64_MAX,
				   .known = UINT64_MAX };

static void apply(const struct frame_rule *rule)
{
	struct frame frame = leaf;
	size_t work = 0;
	frame_leave(&frame, rule, &work);
}

static void run_instructions(const uint8_t *data, size_t size, bool is_64_bit)
{
	// A CIE for x86-64, and the head of an FDE for 256 bytes of code.
	const uint32_t head[] = {
		16, 0, 0x00527a01, 0x01107801, 0x08070c03, 13 + size, 24, 0, 256
	};
	struct cfi_table table = { .section = bytes_allocate(sizeof(head) + 1 + size),
				   .is_64_bit = is_64_bit };
	memcpy(table.section.data, head, sizeof(head));
	memcpy(table.section.data + sizeof(head) + 1, data, size);
	struct frame_rule rule;
	size_t work = 0;
	cfi_program_run(&table, &(struct range){ .end = 256, .value = 20 }, 200, &work, &rule);
	if (!size && rule.kind != FRAME_ORDINARY)
		abort();
	apply(&rule);
	cfi_table_deinit(&table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	memcpy(stack.page, data, MIN(size, sizeof(stack.page)));
	struct frame frame = leaf;
	size_t work = 0;
	uint64_t result;
	expression_evaluate(data, size, &frame, NULL, &work, &result);

	bool is_32_bit = size % 4 == 3;
	run_instructions(data, size, !is_32_bit);

	struct frame_rule rule;
	struct code code = { .bytes = data, .size = size, .is_32_bit = is_32_bit };
	infer_rule(&(struct inference_request){ code, size / 2, size % 2, size / 8 }, &work, &rule);
	apply(&rule);
	infer_generated_rule(code, size / 2, &work, &rule);
	apply(&rule);
	return 0;
}

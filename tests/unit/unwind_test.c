// Rules and expressions that no compiler here writes, and stacks that no program leaves.
#include <dwarf.h>

#include "base/macros.h"
#include "kernel-bridge/linux/unwind/arch.h"
#include "kernel-bridge/linux/unwind/expression.h"
#include "kernel-bridge/linux/unwind/unwind.h"
#include "tests/unit/unit.h"

#define STACK 0x100000
#define CODE 0x400000
#define WORDS_PER_PAGE (STACK_PAGE_SIZE / 8)

static struct {
	struct stack_copy copy;
	uint64_t words[3 * WORDS_PER_PAGE];
} stack;
static uint64_t frames[8];
static enum unwind_code_kind kind_of_second_page;

static int set_up(void **state)
{
	memset(&stack, 0, sizeof(stack));
	stack.copy = (struct stack_copy){ .segments = { { STACK, sizeof(stack.words) } },
					  .resident = 7,
					  .page_count = 3 };
	stack.copy.registers[ARCH_SP] = stack.copy.registers[ARCH_FP] = STACK;
	stack.copy.registers[ARCH_PC] = CODE;
	kind_of_second_page = UNWIND_UNMAPPED;
	return 0;
}

#define EVALUATE(result_ret, ...)                                                            \
	evaluate((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }), \
		 result_ret)

static bool evaluate(const uint8_t *bytes, size_t size, uint64_t *result_ret)
{
	struct frame frame = { .stack = &stack.copy,
			       .word_mask = UINT64_MAX,
			       .known = 1ULL << ARCH_SP };
	memcpy(frame.registers, stack.copy.registers, sizeof(frame.registers));
	size_t work = 0;
	return expression_evaluate(bytes, size, &frame, NULL, &work, result_ret);
}

static void expressions_compute_as_dwarf_says(void **state)
{
	uint64_t result;
	stack.words[5] = 0x1122334455667788;
	assert_true(EVALUATE(&result, DW_OP_bregx, ARCH_SP, 40, DW_OP_deref, DW_OP_plus_uconst, 8));
	assert_int_equal(result, 0x1122334455667790);
	assert_true(EVALUATE(&result, DW_OP_bregx, ARCH_SP, 40, DW_OP_deref_size, 2));
	assert_int_equal(result, 0x7788);
	assert_true(EVALUATE(&result, DW_OP_const1s, 0xf7, DW_OP_lit2, DW_OP_div));
	assert_int_equal(result, -4);
	assert_true(EVALUATE(&result, DW_OP_lit1, DW_OP_lit2, DW_OP_lit8, DW_OP_rot, DW_OP_minus,
			     DW_OP_mul));
	assert_int_equal(result, -8);
	assert_true(EVALUATE(&result, DW_OP_lit7, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg));
	assert_int_equal(result, 7);
}

static void a_faulty_expression_has_no_result(void **state)
{
	uint64_t result;
	assert_false(EVALUATE(&result, DW_OP_lit1, DW_OP_skip, 0xfd, 0xff)); // for ever
	assert_false(EVALUATE(&result, DW_OP_lit1, DW_OP_skip, 9, 0));
	assert_false(EVALUATE(&result, DW_OP_lit1, DW_OP_lit0, DW_OP_div));
	assert_false(EVALUATE(&result, DW_OP_lit1, DW_OP_plus));
	assert_false(EVALUATE(&result, DW_OP_lit8, DW_OP_deref));
	assert_false(EVALUATE(&result, DW_OP_breg1, 0)); // whose value is unknown
}

static void find_code(void *context, uint64_t address, struct unwind_code *code_ret)
{
	uint64_t start = address & -STACK_PAGE_SIZE;
	*code_ret = (struct unwind_code){ .start = start, .end = start + STACK_PAGE_SIZE };
	if (start == CODE)
		code_ret->kind = UNWIND_GENERATED;
	else if (start == CODE + STACK_PAGE_SIZE)
		code_ret->kind = kind_of_second_page;
}

static void link_frame(size_t word, size_t callers_word, uint64_t return_address)
{
	stack.words[word] = STACK + 8 * callers_word;
	stack.words[word + 1] = return_address;
}

static struct unwind_result unwind(void)
{
	return unwind_stack(&(struct unwind_request){ &stack.copy, find_code, NULL, frames,
						      ARRAY_SIZE(frames) });
}

static void a_hole_is_passed_unless_a_frame_lies_in_it(void **state)
{
	link_frame(0, 2 * WORDS_PER_PAGE, CODE + 1);
	link_frame(2 * WORDS_PER_PAGE, 3 * WORDS_PER_PAGE, CODE + 2);
	stack.copy.resident = 5;
	assert_int_equal(unwind().frame_count, 3);
	assert_int_equal(frames[2], CODE + 2);
	stack.copy.resident = 3;
	assert_int_equal(unwind().frame_count, 2);
	assert_int_equal(unwind().end, PROFILERD_STACK_NOT_COPIED);
}

#ifdef __x86_64__
static void each_step_of_hotspots_short_prologue_has_the_right_caller(void **state)
{
	// sub $0x18,%rsp; mov %rbp,0x10(%rsp); mov %rsp,%rbp; add $0x10,%rbp; int3
	static const char code[] =
		"\x48\x83\xec\x18\x48\x89\x6c\x24\x10\x48\x8b\xec\x48\x83\xc5\x10\xcc";
	const struct {
		size_t at, sp, fp; // the last two in words
	} steps[] = { { 0, 3, 8 }, { 4, 0, 8 }, { 9, 0, 8 }, { 12, 0, 0 }, { 16, 0, 2 } };
	memcpy(stack.copy.code, code, sizeof(code));
	stack.copy.code_address = CODE;
	stack.copy.flags = STACK_HAS_CODE;
	link_frame(2, 8, CODE + 100);
	link_frame(8, 3 * WORDS_PER_PAGE, CODE + 200);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		stack.copy.registers[ARCH_PC] = CODE + steps[i].at;
		stack.copy.registers[ARCH_SP] = STACK + 8 * steps[i].sp;
		stack.copy.registers[ARCH_FP] = STACK + 8 * steps[i].fp;
		assert_int_equal(unwind().frame_count, 3);
		assert_int_equal(frames[1], CODE + 100);
		assert_int_equal(frames[2], CODE + 200);
	}
}
#endif

static void guesses_that_lead_outside_the_code_are_all_taken_back(void **state)
{
	link_frame(0, 10, CODE + 1);
	link_frame(10, 20, 1234);
	assert_int_equal(unwind().frame_count, 1);
	assert_int_equal(unwind().end, PROFILERD_STACK_BAD_FRAME);
}

static void frames_that_form_a_loop_end(void **state)
{
	link_frame(0, 10, CODE + 1);
	link_frame(10, 0, CODE + 2);
	assert_int_equal(unwind().end, PROFILERD_STACK_BAD_FRAME);
}

static void a_stack_deeper_than_the_limit_says_so(void **state)
{
	for (size_t i = 0; i < 20; i++)
		link_frame(2 * i, 2 * i + 2, CODE + 1);
	assert_int_equal(unwind().frame_count, ARRAY_SIZE(frames));
	assert_int_equal(unwind().end, PROFILERD_STACK_TOO_DEEP);
}

static void a_file_that_is_still_loading_is_worth_another_try(void **state)
{
	link_frame(0, 10, CODE + STACK_PAGE_SIZE + 1);
	kind_of_second_page = UNWIND_PENDING;
	assert_true(unwind().pending);
	kind_of_second_page = UNWIND_UNREADABLE;
	assert_false(unwind().pending);
	assert_int_equal(unwind().end, PROFILERD_STACK_NO_FILE);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(expressions_compute_as_dwarf_says),
		TEST(a_faulty_expression_has_no_result),
		TEST(a_hole_is_passed_unless_a_frame_lies_in_it),
#ifdef __x86_64__
		TEST(each_step_of_hotspots_short_prologue_has_the_right_caller),
#endif
		TEST(guesses_that_lead_outside_the_code_are_all_taken_back),
		TEST(frames_that_form_a_loop_end),
		TEST(a_stack_deeper_than_the_limit_says_so),
		TEST(a_file_that_is_still_loading_is_worth_another_try),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "kernel-bridge/linux/unwind/expression.h"

#include <dwarf.h>

#include "base/cursor.h"
#include "kernel-bridge/linux/unwind/arch.h"

#define DEPTH_MAX 32
#define STEPS_MAX 256 // expressions can loop

struct machine {
	struct cursor code; // `failed` marks any fault of the expression's own
	const uint8_t *start;
	size_t size;
	uint64_t stack[DEPTH_MAX];
	size_t depth;
};

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth < DEPTH_MAX)
		machine->stack[machine->depth++] = value;
	else
		machine->code.failed = true;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
	if (below_top < machine->depth)
		return machine->stack[machine->depth - 1 - below_top];
	machine->code.failed = true;
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth -= machine->depth > 0;
	return value;
}

static void jump_if(struct machine *machine, bool taken)
{
	int64_t distance = cursor_int(&machine->code, 2);
	if (!taken || machine->code.failed)
		return;
	size_t target = machine->size - machine->code.left + (size_t)distance;
	machine->code = cursor_over(machine->start, machine->size);
	cursor_take(&machine->code, target);
}

// Returns false for an operation that is not binary, or has no result.
static bool combine(unsigned operation, uint64_t a, uint64_t b, uint64_t *result_ret)
{
	int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
	// clang-format off
	switch (operation) {
	case DW_OP_and:   *result_ret = a & b; return true;
	case DW_OP_or:    *result_ret = a | b; return true;
	case DW_OP_xor:   *result_ret = a ^ b; return true;
	case DW_OP_plus:  *result_ret = a + b; return true;
	case DW_OP_minus: *result_ret = a - b; return true;
	case DW_OP_mul:   *result_ret = a * b; return true;
	case DW_OP_shl:   *result_ret = b < 64 ? a << b : 0; return true;
	case DW_OP_shr:   *result_ret = b < 64 ? a >> b : 0; return true;
	case DW_OP_shra:  *result_ret = (uint64_t)(signed_a >> (b < 64 ? b : 63)); return true;
	case DW_OP_eq:    *result_ret = a == b; return true;
	case DW_OP_ne:    *result_ret = a != b; return true;
	case DW_OP_lt:    *result_ret = signed_a < signed_b; return true;
	case DW_OP_le:    *result_ret = signed_a <= signed_b; return true;
	case DW_OP_gt:    *result_ret = signed_a > signed_b; return true;
	case DW_OP_ge:    *result_ret = signed_a >= signed_b; return true;
	case DW_OP_mod:   *result_ret = b ? a % b : 0; return b != 0;
	// clang-format on
	case DW_OP_div:
		if (b == 0)
			return false;
		*result_ret = signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
		return true;
	default:
		return false;
	}
}

// Runs an operation that needs neither registers nor memory.
static void compute(struct machine *machine, unsigned operation)
{
	struct cursor *code = &machine->code;
	if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31) {
		push(machine, operation - DW_OP_lit0);
	} else if (operation >= DW_OP_const1u && operation <= DW_OP_const8s) {
		size_t size = (size_t)1 << (operation - DW_OP_const1u) / 2;
		bool is_signed = (operation - DW_OP_const1u) % 2;
		push(machine,
		     is_signed ? (uint64_t)cursor_int(code, size) : cursor_uint(code, size));
	} else if (operation == DW_OP_constu || operation == DW_OP_consts) {
		push(machine, cursor_leb128(code, operation == DW_OP_consts));
	} else if (operation == DW_OP_dup || operation == DW_OP_over) {
		push(machine, peek(machine, operation == DW_OP_over));
	} else if (operation == DW_OP_pick) {
		push(machine, peek(machine, cursor_uint(code, 1)));
	} else if (operation == DW_OP_drop) {
		pop(machine);
	} else if (operation == DW_OP_swap || operation == DW_OP_rot) {
		uint64_t top = pop(machine), second = pop(machine);
		uint64_t third = operation == DW_OP_rot ? pop(machine) : 0;
		push(machine, top);
		if (operation == DW_OP_rot)
			push(machine, third);
		push(machine, second);
	} else if (operation == DW_OP_abs || operation == DW_OP_neg) {
		uint64_t value = pop(machine);
		push(machine, operation == DW_OP_neg || (int64_t)value < 0 ? -value : value);
	} else if (operation == DW_OP_not) {
		push(machine, ~pop(machine));
	} else if (operation == DW_OP_plus_uconst) {
		push(machine, pop(machine) + cursor_uleb(code));
	} else if (operation == DW_OP_skip || operation == DW_OP_bra) {
		jump_if(machine, operation == DW_OP_skip || pop(machine));
	} else if (operation != DW_OP_nop) {
		uint64_t b = pop(machine), a = pop(machine), result = 0;
		code->failed |= !combine(operation, a, b, &result);
		push(machine, result);
	}
}

// Returns false if a register or the stack copy lacks what the operation reads.
static bool step(struct machine *machine, struct frame *frame)
{
	struct cursor *code = &machine->code;
	unsigned operation = cursor_uint(code, 1);
	uint64_t value;
	if ((operation >= DW_OP_breg0 && operation <= DW_OP_breg31) || operation == DW_OP_bregx) {
		uint64_t number =
			operation == DW_OP_bregx ? cursor_uleb(code) : operation - DW_OP_breg0;
		if (frame->stack->flags & STACK_32_BIT)
			number = arch_register_32(number);
		if (!frame_register(frame, number, &value))
			return false;
		push(machine, value + (uint64_t)cursor_sleb(code));
	} else if (operation == DW_OP_deref || operation == DW_OP_deref_size) {
		uint64_t size = operation == DW_OP_deref ? 8 : cursor_uint(code, 1);
		if (!frame_read(frame, pop(machine), &value))
			return false;
		push(machine, size < 8 ? value & ((UINT64_C(1) << 8 * size) - 1) : value);
	} else {
		compute(machine, operation);
	}
	return true;
}

bool expression_evaluate(const uint8_t *bytes, size_t size, struct frame *frame,
			 const uint64_t *initial, size_t *work, uint64_t *result_ret)
{
	struct machine machine = { .code = cursor_over(bytes, size), .start = bytes, .size = size };
	if (initial)
		push(&machine, *initial);
	for (size_t steps = 0; steps < STEPS_MAX && machine.code.left && !machine.code.failed;
	     steps++) {
		++*work;
		if (!step(&machine, frame))
			return false;
	}
	*result_ret = pop(&machine) & frame->word_mask;
	return (!machine.code.left && !machine.code.failed) ||
	       frame_fail(frame, PROFILERD_STACK_NO_RULES);
}

#include "kernel-bridge/linux/unwind/frame.h"

#include "base/macros.h"
#include "kernel-bridge/linux/unwind/arch.h"
#include "kernel-bridge/linux/unwind/expression.h"

#define BIT(number) (UINT64_C(1) << (number))

static bool is_in_memory(struct value_rule value)
{
	return value.kind == VALUE_AT_CFA || value.kind == VALUE_AT_REGISTER ||
	       value.kind == VALUE_AT_EXPRESSION;
}

// Gives the value, or its address if it is in memory. `cfa` is NULL while finding the CFA.
static inline bool locate(struct frame *frame, const struct frame_rule *rule,
			  struct value_rule value, const uint64_t *cfa, size_t *work,
			  uint64_t *result_ret)
{
	if (cfa && (value.kind == VALUE_AT_CFA || value.kind == VALUE_CFA)) {
		*result_ret = *cfa + (uint64_t)value.offset;
		return true;
	}
	if (value.kind == VALUE_REGISTER || value.kind == VALUE_AT_REGISTER) {
		if (!frame_register(frame, value.base, result_ret))
			return false;
		*result_ret += (uint64_t)value.offset;
		return true;
	}
	if (value.kind == VALUE_EXPRESSION || value.kind == VALUE_AT_EXPRESSION)
		return expression_evaluate(rule->expressions + value.offset, value.size, frame, cfa,
					   work, result_ret);
	return frame_fail(frame, PROFILERD_STACK_NO_RULES);
}

bool frame_leave(struct frame *frame, const struct frame_rule *rule, size_t *work)
{
	uint64_t cfa, pc;
	if (!locate(frame, rule, rule->cfa, NULL, work, &cfa) ||
	    !locate(frame, rule, rule->return_address, &cfa, work, &pc) ||
	    (is_in_memory(rule->return_address) && !frame_read(frame, pc, &pc)))
		return false;

	// Every rule speaks of the registers as they are now, so none changes until all are found.
	uint64_t values[STACK_REGISTERS];
	// A rule uses a register that calls may change only if its author knows that this one does
	// not.
	uint64_t kept = rule->flags & FRAME_CLOBBERS ? BIT(ARCH_FP) : ~BIT(ARCH_LINK);
	uint64_t known = (frame->known & kept) | BIT(ARCH_SP);
	uint64_t spilled = frame->spilled & kept & ~BIT(ARCH_SP);
	for (size_t i = 0; i < rule->count; i++) {
		struct value_rule value = rule->registers[i];
		uint64_t bit = BIT(value.target);
		values[i] = 0;
		known = locate(frame, rule, value, &cfa, work, &values[i]) ? known | bit
									   : known & ~bit;
		spilled = is_in_memory(value) ? spilled | bit : spilled & ~bit;
	}
	frame->registers[ARCH_SP] = cfa;
	for (size_t i = 0; i < rule->count; i++)
		frame->registers[rule->registers[i].target] = values[i];
	frame->registers[ARCH_PC] = pc & ARCH_CODE_ADDRESS_MASK;
	frame->known = known | BIT(ARCH_PC);
	frame->spilled = spilled & ~BIT(ARCH_PC);

	if (!frame_register(frame, ARCH_SP, &frame->registers[ARCH_SP]))
		return false;
	frame->spilled &= ~BIT(ARCH_SP);
	return true;
}

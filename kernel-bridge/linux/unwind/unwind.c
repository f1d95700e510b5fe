#include "kernel-bridge/linux/unwind/unwind.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "kernel-bridge/linux/unwind/inference.h"
#include "kernel-bridge/linux/unwind/rules.h"
#include "kernel-bridge/linux/unwind/walk.h"

// Bounds the time that one stack can take, to some milliseconds. What was learnt stays cached,
// so the next sample gets further.
#define WORK_MAX (1 * MIB)
#define FRAME_MAX_BYTES (8 * MIB)

static bool find_code(struct walk *walk)
{
	uint64_t address = walk->frame.registers[ARCH_PC] - walk->after_call;
	if (address < walk->code.start || address >= walk->code.end)
		walk->request->find_code(walk->request->context, address, &walk->code);
	return walk->code.kind != UNWIND_UNMAPPED ||
	       frame_fail(&walk->frame, PROFILERD_STACK_BAD_FRAME);
}

static const struct frame_rule *find_generated_rule(struct walk *walk)
{
	const struct stack_copy *stack = walk->request->stack;
	if (stack->flags & STACK_32_BIT)
		return &no_rule;
	uint64_t at = walk->frame.registers[ARCH_PC] - stack->code_address;
	if (walk->count > 1 || !(stack->flags & STACK_HAS_CODE) || at >= STACK_CODE_SIZE)
		return &frame_pointer_rule;
	infer_generated_rule((struct code){ stack->code, STACK_CODE_SIZE }, at, &walk->work,
			     &walk->generated_rule);
	return &walk->generated_rule;
}

static uint64_t offset_in_file(const struct walk *walk)
{
	return walk->frame.registers[ARCH_PC] - walk->code.start + walk->code.file_offset;
}

// Returns NULL if the frame is in a file that is not at hand.
static const struct frame_rule *find_rule(struct walk *walk)
{
	const struct unwind_code *code = &walk->code;
	if (code->kind != UNWIND_FILE)
		return code->kind == UNWIND_GENERATED ? find_generated_rule(walk) : NULL;
	uint64_t offset = offset_in_file(walk);
	const struct frame_rule *rule =
		unwind_rules_find(code->rules, offset, walk->after_call, &walk->work);
	if (UNLIKELY(rule->kind == FRAME_AS_IF_GENERATED))
		return find_generated_rule(walk);
	if (walk->count > 1 || !(walk->request->stack->flags & STACK_IN_SYSCALL) ||
	    (rule->kind != FRAME_UNKNOWN && !(rule->flags & FRAME_INFERRED)))
		return rule;
	// A signal's trampoline ends with its system call, so the thread is already past it.
	rule = unwind_rules_find(code->rules, offset, true, &walk->work);
	return rule->flags & FRAME_INTERRUPTS
		       ? rule
		       : unwind_rules_find(code->rules, offset, false, &walk->work);
}

bool walk_leave_by_rule(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t sp = frame->registers[ARCH_SP], fp;
	// A register that does not point up the stack is no frame pointer.
	if (rule->flags & FRAME_INFERRED && rule->cfa.base == ARCH_FP &&
	    frame_register(frame, ARCH_FP, &fp) &&
	    (fp % 4 || (fp - sp > FRAME_MAX_BYTES && !frame_segment(frame, fp))))
		return frame_fail(frame, PROFILERD_STACK_BAD_FRAME);
	if (!frame_leave(frame, rule, &walk->work))
		return false;

	// Only a leaf can have no frame, and only a switch of stacks can lead downwards.
	uint64_t caller_sp = frame->registers[ARCH_SP];
	bool has_frame = !TAKE(walk->may_lack_frame, false) && walk->after_call;
	if (UNLIKELY(caller_sp < sp + has_frame) && !(rule->flags & FRAME_INTERRUPTS) &&
	    frame_segment(frame, sp) == frame_segment(frame, caller_sp))
		return frame_fail(frame, PROFILERD_STACK_BAD_FRAME);
	// Thread and coroutine libraries end a stack with a null return address. In a leaf it is
	// likelier to come from the careless rules of hand-written assembly.
	if (!frame->registers[ARCH_PC] && walk->after_call &&
	    !(rule->flags & (FRAME_INFERRED | FRAME_INTERRUPTS)))
		return frame_fail(frame, PROFILERD_STACK_WHOLE);
	walk->after_call = !(rule->flags & FRAME_INTERRUPTS);
	return true;
}

// A return address outside the code is none, as when the kernel has half set up a signal's frame.
static bool stop_without_rules(struct walk *walk)
{
	if (walk->count == 1 || walk->code.kind != UNWIND_FILE ||
	    unwind_rules_hold_code(walk->code.rules, offset_in_file(walk) - walk->after_call))
		return frame_fail(&walk->frame, PROFILERD_STACK_NO_RULES);
	walk->certain_count = MIN(walk->certain_count, walk->count - 1);
	return frame_fail(&walk->frame, PROFILERD_STACK_BAD_FRAME);
}

static bool leave(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	if (rule->flags & FRAME_NOT_CALLED && walk->after_call)
		walk->request->frames[walk->count - 1]++;
	if (UNLIKELY(rule->kind != FRAME_ORDINARY)) {
		if (rule->kind == FRAME_UNKNOWN)
			return stop_without_rules(walk);
		if (rule->kind >= FRAME_GO_SYSTEM_CALL)
			return walk_leave_go_runtime(walk, rule);
		if (rule->kind == FRAME_OUTERMOST ||
		    (!walk->after_call && !frame->registers[ARCH_RESULT]))
			return frame_fail(frame, PROFILERD_STACK_WHOLE);
	}
	return walk_leave_by_rule(walk, rule);
}

static bool leave_tentatively(struct walk *walk, const struct frame_rule *rule)
{
	struct frame before = walk->frame;
	if (leave(walk, rule) && find_code(walk))
		return true;
	walk->frame = before;
	return leave(walk, &frame_pointer_rule);
}

// Only the code that called it tells whether generated code is a JVM's.
static bool has_skipped_java_frames(struct walk *walk, const struct frame_rule *rule)
{
	if (walk->code.kind != UNWIND_GENERATED)
		return walk->doubted_count && unwind_rules_are_hotspots(walk->code.rules);
	if (!walk->doubted_count && rule->cfa.base == ARCH_FP && walk_skips_java_frames(walk))
		walk->doubted_count = walk->count;
	return false;
}

// Until a new thread has noticed that it is the child, the rules speak of its parent's stack.
static bool is_newborn(const struct stack_copy *stack)
{
	uint64_t at = stack->registers[ARCH_PC] - stack->code_address;
	return !stack->registers[ARCH_RESULT] && stack->flags & STACK_HAS_CODE &&
	       arch_is_in_clone((struct code){ stack->code, STACK_CODE_SIZE }, at);
}

static enum profilerd_stack_end walk_frames(struct walk *walk)
{
	if (!find_code(walk))
		return PROFILERD_STACK_NO_FILE;
	if (is_newborn(walk->request->stack))
		return PROFILERD_STACK_WHOLE;
	while (walk->work < WORK_MAX) {
		const struct frame_rule *rule = find_rule(walk);
		if (!rule)
			return PROFILERD_STACK_NO_FILE;
		if (has_skipped_java_frames(walk, rule)) {
			walk->count = walk->doubted_count;
			return PROFILERD_STACK_NO_RULES;
		}
		bool has_left = rule->flags & FRAME_TENTATIVE ? leave_tentatively(walk, rule)
							      : leave(walk, rule);
		if (!has_left || !find_code(walk))
			return walk->frame.failure;
		if (walk->count == walk->request->max_frames)
			return PROFILERD_STACK_TOO_DEEP;
		walk->request->frames[walk->count++] =
			walk->frame.registers[ARCH_PC] + !walk->after_call;
		if (!(rule->flags & FRAME_INFERRED))
			walk->certain_count = walk->count;
	}
	return PROFILERD_STACK_NO_RULES;
}

struct unwind_result unwind_stack(const struct unwind_request *request)
{
	const struct stack_copy *stack = request->stack;
	if (!request->max_frames)
		return (struct unwind_result){ .end = PROFILERD_STACK_TOO_DEEP };
	request->frames[0] = stack->registers[ARCH_PC];
	bool is_32_bit = stack->flags & STACK_32_BIT;
	if ((is_32_bit && ARCH_MACHINE_32 == EM_NONE) || stack->page_count > STACK_MAX_PAGES)
		return (struct unwind_result){ .frame_count = 1,
					       .end = PROFILERD_STACK_UNSUPPORTED };

	struct walk walk = {
		.request = request,
		.frame = { .stack = stack,
			   .word_mask = is_32_bit ? UINT32_MAX : UINT64_MAX,
			   .known = (UINT64_C(2) << ARCH_PC) - 1 },
		.go = stack->go,
		.count = 1,
		.certain_count = 1,
	};
	memcpy(walk.frame.registers, stack->registers, sizeof(stack->registers));
	enum profilerd_stack_end end = walk_frames(&walk);
	// Inference that led nowhere may have gone wrong at any of its steps.
	return (struct unwind_result){
		.frame_count = end == PROFILERD_STACK_BAD_FRAME ? walk.certain_count : walk.count,
		.end = end,
		.pending = walk.code.kind == UNWIND_PENDING,
	};
}

#include "kernel-bridge/linux/unwind/unwind.h"

#include "base/macros.h"
#include "kernel-bridge/linux/unwind/frame.h"
#include "kernel-bridge/linux/unwind/inference.h"
#include "kernel-bridge/linux/unwind/rules.h"

// Bounds the time that one stack can take, to some milliseconds. What was learnt stays cached,
// so the next sample gets further.
#define WORK_MAX (1 * MIB)
#define FRAME_MAX_BYTES (8 * MIB)
#define JAVA_ARGUMENTS_MAX_BYTES (2 * KIB)

struct walk {
	const struct unwind_request *request;
	struct frame frame;
	bool after_call; // the frame's program counter is a return address
	struct unwind_code code; // that holds it
	size_t count;
	size_t certain_count; // the frames after these rest on inferred rules alone
	size_t doubted_count; // if not 0, callers may be missing after this many frames
	size_t work;
	struct stack_go_thread go; // as it was when the frame was the leaf
	struct frame_rule generated_rule;
};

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

// Returns NULL if the frame is in a file that is not at hand.
static const struct frame_rule *find_rule(struct walk *walk)
{
	const struct unwind_code *code = &walk->code;
	if (code->kind != UNWIND_FILE)
		return code->kind == UNWIND_GENERATED ? find_generated_rule(walk) : NULL;
	uint64_t offset = walk->frame.registers[ARCH_PC] - code->start + code->file_offset;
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

static bool leave_by_rule(struct walk *walk, const struct frame_rule *rule)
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
	if (UNLIKELY(caller_sp < sp + walk->after_call) && !(rule->flags & FRAME_INTERRUPTS) &&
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

static bool is_on_goroutine(const struct walk *walk, uint64_t address)
{
	return address - walk->go.low < walk->go.high - walk->go.low;
}

static bool resume_goroutine(struct walk *walk, uint64_t sp, bool after_call)
{
	struct frame *frame = &walk->frame;
	frame->registers[ARCH_SP] = sp;
	frame->registers[ARCH_PC] = walk->go.pc;
	frame->known = UINT64_C(1) << ARCH_SP | UINT64_C(1) << ARCH_PC;
	walk->after_call = after_call;
	return true;
}

// The function has a frame of one size on each stack. Its caller is above the other one.
static bool leave_system_call(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t *sp = &frame->registers[ARCH_SP], fp;
	// Called on the system stack, it stays there, with a frame of unknown size.
	bool has_stayed = frame_register(frame, ARCH_FP, &fp) && !is_on_goroutine(walk, fp) &&
			  frame_segment(frame, fp) == frame_segment(frame, *sp);
	if (has_stayed || !is_on_goroutine(walk, walk->go.sp))
		return frame_fail(frame, PROFILERD_STACK_NO_RULES);
	*sp = walk->go.sp;
	return leave_by_rule(walk, rule);
}

// The same the other way. Each of its frames records where that stack was left the time before.
static bool leave_callback(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t *sp = &frame->registers[ARCH_SP], earlier_sp;
	walk->go.sp = *sp + (uint64_t)rule->cfa.offset;
	*sp = walk->go.system_sp;
	if (!frame_read(frame, *sp + ARCH_GO_LOCALS, &earlier_sp))
		return false;
	walk->go.system_sp = earlier_sp;
	return leave_by_rule(walk, rule);
}

static bool leave_go_runtime(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	if (!(frame->stack->flags & STACK_IS_GO))
		return frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	uint64_t sp = frame->registers[ARCH_SP];
	if (is_on_goroutine(walk, sp)) {
		if (rule->kind == FRAME_GO_RESUME)
			return resume_goroutine(walk, sp, false);
		if (rule->kind == FRAME_GO_CALLBACK)
			return leave_callback(walk, rule);
	} else if (rule->kind == FRAME_GO_SYSTEM_CALL) {
		return leave_system_call(walk, rule);
	} else if (rule->kind == FRAME_GO_GROW && walk->go.high) {
		return is_on_goroutine(walk, walk->go.sp)
			       ? resume_goroutine(walk, walk->go.sp, true)
			       : frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	} else if (rule->kind == FRAME_GO_GROW || rule->kind == FRAME_GO_PARK) {
		return frame_fail(frame,
				  PROFILERD_STACK_WHOLE); // the scheduler works for no caller
	} else if (rule->kind == FRAME_GO_SCHEDULE) {
		walk->go.low = walk->go.high = 0;
	}
	return leave_by_rule(walk, rule);
}

static bool leave(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	if (rule->flags & FRAME_NOT_CALLED && walk->after_call)
		walk->request->frames[walk->count - 1]++;
	if (UNLIKELY(rule->kind != FRAME_ORDINARY)) {
		if (rule->kind == FRAME_UNKNOWN)
			return frame_fail(frame, PROFILERD_STACK_NO_RULES);
		if (rule->kind >= FRAME_GO_SYSTEM_CALL)
			return leave_go_runtime(walk, rule);
		if (rule->kind == FRAME_OUTERMOST ||
		    (!walk->after_call && !frame->registers[ARCH_RESULT]))
			return frame_fail(frame, PROFILERD_STACK_WHOLE);
	}
	return leave_by_rule(walk, rule);
}

static bool leave_tentatively(struct walk *walk, const struct frame_rule *rule)
{
	struct frame before = walk->frame;
	if (leave(walk, rule) && find_code(walk))
		return true;
	walk->frame = before;
	return leave(walk, &frame_pointer_rule);
}

static bool is_generated(const struct walk *walk, uint64_t address)
{
	struct unwind_code code;
	walk->request->find_code(walk->request->context, address, &code);
	return code.kind == UNWIND_GENERATED;
}

// Whether the frame at `fp` is HotSpot's interpreter, or its way in from C++, and has made the call
// whose frame ends at `call`.
static bool is_calling_java(struct walk *walk, uint64_t fp, uint64_t call)
{
	uint64_t caller, last_sp;
	if (!frame_read(&walk->frame, fp + 8, &caller) ||
	    !frame_read(&walk->frame, fp - 16, &last_sp))
		return false;
	if ((int64_t)last_sp < 0) // from JDK 21
		last_sp = fp + 8 * last_sp;
	return last_sp - call < JAVA_ARGUMENTS_MAX_BYTES || !is_generated(walk, caller);
}

// Unless told otherwise, HotSpot's compiled code saves the frame pointer and leaves it as it is, so
// that it points past any number of callers. The outermost of them has then saved that very value.
static bool skips_frames(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uint64_t fp, saved_fp, return_address;
	if (!frame_register(frame, ARCH_FP, &fp))
		return false;
	for (uint64_t at = ALIGN_UP(frame->registers[ARCH_SP], 16);
	     at < fp && frame_read(frame, at, &saved_fp); at += 16)
		if (saved_fp == fp && frame_read(frame, at + 8, &return_address) &&
		    is_generated(walk, return_address) && is_calling_java(walk, fp, at + 16))
			return true;
	return false;
}

static enum profilerd_stack_end walk_frames(struct walk *walk)
{
	if (!find_code(walk))
		return PROFILERD_STACK_NO_FILE;
	while (walk->work < WORK_MAX) {
		const struct frame_rule *rule = find_rule(walk);
		if (!rule)
			return PROFILERD_STACK_NO_FILE;
		if (walk->code.kind == UNWIND_GENERATED) {
			if (!walk->doubted_count && rule->cfa.base == ARCH_FP && skips_frames(walk))
				walk->doubted_count = walk->count;
		} else if (walk->doubted_count && unwind_rules_are_hotspots(walk->code.rules)) {
			walk->count = walk->doubted_count;
			return PROFILERD_STACK_NO_RULES;
		}
		if (!(rule->flags & FRAME_TENTATIVE ? leave_tentatively : leave)(walk, rule) ||
		    !find_code(walk))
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

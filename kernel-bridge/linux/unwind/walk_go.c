// Follows Go's runtime between a goroutine's stack and the system stack.
#include "kernel-bridge/linux/unwind/arch.h"
#include "kernel-bridge/linux/unwind/walk.h"

#define ALIGNED_FRAME_MAX_BYTES 80
#define CLOCK_RESULT_MAX_BYTES 32
#define SWITCHING_FUNCTION_MAX_BYTES 256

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
	if (!ARCH_CALL_PUSHES) {
		frame->registers[ARCH_LINK] = walk->go.link;
		frame->known |= UINT64_C(1) << ARCH_LINK;
		walk->may_lack_frame = true;
	}
	walk->after_call = after_call;
	return true;
}

// Called on the system stack, the function stays there, and aligns a frame for C.
static bool leave_aligned_frame(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t *sp = &frame->registers[ARCH_SP], saved_sp;
	if (!walk->after_call || !frame_read(frame, *sp + ARCH_GO_SAVED_SP, &saved_sp) ||
	    saved_sp - *sp > ALIGNED_FRAME_MAX_BYTES)
		return frame_fail(frame, PROFILERD_STACK_NO_RULES);
	*sp = saved_sp;
	return walk_leave_by_rule(walk, rule);
}

// The function has a frame of one size on each stack. Its caller is above the other one.
static bool leave_system_call(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t *sp = &frame->registers[ARCH_SP], fp;
	bool has_stayed = frame_register(frame, ARCH_FP, &fp) && !is_on_goroutine(walk, fp) &&
			  frame_segment(frame, fp) == frame_segment(frame, *sp);
	if (has_stayed || !is_on_goroutine(walk, walk->go.sp))
		return leave_aligned_frame(walk, rule);
	*sp = walk->go.sp;
	return walk_leave_by_rule(walk, rule);
}

// The frame pointer lies just below the function's own frame. In its first and last steps that is
// still its caller's, but then the stack pointer has not moved.
static bool leave_clock_call(struct walk *walk, const struct frame_rule *rule)
{
	uint64_t *sp = &walk->frame.registers[ARCH_SP], fp;
	if (!is_on_goroutine(walk, *sp) && frame_register(&walk->frame, ARCH_FP, &fp) &&
	    (is_on_goroutine(walk, fp) || fp + 8 - *sp <= CLOCK_RESULT_MAX_BYTES))
		*sp = fp + 8;
	return walk_leave_by_rule(walk, rule);
}

// As leave_system_call(), the other way. Each of its frames records where that stack was left the
// time before.
static bool leave_callback(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	uint64_t *sp = &frame->registers[ARCH_SP], earlier_sp;
	walk->go.sp = *sp + (uint64_t)rule->cfa.offset;
	*sp = walk->go.system_sp;
	if (!frame_read(frame, *sp + ARCH_GO_LOCALS, &earlier_sp))
		return false;
	walk->go.system_sp = earlier_sp;
	return walk_leave_by_rule(walk, rule);
}

// Some of these functions make a call without a frame, and give up their return address for it.
static bool has_lost_link(const struct walk *walk, const struct frame_rule *rule)
{
	if (ARCH_CALL_PUSHES || rule->cfa.offset)
		return false;
	uint64_t pc = walk->frame.registers[ARCH_PC], link = walk->frame.registers[ARCH_LINK];
	return walk->after_call || pc - link < SWITCHING_FUNCTION_MAX_BYTES;
}

bool walk_leave_go_runtime(struct walk *walk, const struct frame_rule *rule)
{
	struct frame *frame = &walk->frame;
	if (!(frame->stack->flags & STACK_IS_GO))
		return frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	if (rule->kind == FRAME_GO_CLOCK)
		return leave_clock_call(walk, rule);
	uint64_t sp = frame->registers[ARCH_SP];
	if (is_on_goroutine(walk, sp)) {
		if (rule->kind == FRAME_GO_RESUME)
			return resume_goroutine(walk, sp, false);
		if (rule->kind == FRAME_GO_CALLBACK)
			return leave_callback(walk, rule);
		if (has_lost_link(walk, rule) && sp == walk->go.sp)
			return resume_goroutine(walk, sp, true);
	} else if (rule->kind == FRAME_GO_SYSTEM_CALL) {
		return leave_system_call(walk, rule);
	} else if (rule->kind == FRAME_GO_GROW && walk->go.high) {
		return is_on_goroutine(walk, walk->go.sp)
			       ? resume_goroutine(walk, walk->go.sp, true)
			       : frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	} else if (rule->kind == FRAME_GO_GROW || rule->kind == FRAME_GO_PARK) {
		return frame_fail(frame,
				  PROFILERD_STACK_WHOLE); // the scheduler works for no caller
	} else if (rule->kind == FRAME_GO_RESUME && has_lost_link(walk, rule) &&
		   is_on_goroutine(walk, walk->go.sp)) {
		return resume_goroutine(walk, walk->go.sp, false);
	} else if (rule->kind == FRAME_GO_SCHEDULE) {
		walk->go.low = walk->go.high = 0;
	}
	return has_lost_link(walk, rule) ? frame_fail(frame, PROFILERD_STACK_NO_RULES)
					 : walk_leave_by_rule(walk, rule);
}

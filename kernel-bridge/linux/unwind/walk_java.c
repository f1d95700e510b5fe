#include "base/macros.h"
#include "kernel-bridge/linux/unwind/arch.h"
#include "kernel-bridge/linux/unwind/walk.h"

#define JAVA_ARGUMENTS_MAX_BYTES (2 * KIB)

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

// As in the interpreter's long way into a method, or at a jump out of code that was retired.
static bool has_no_frame_yet(struct walk *walk)
{
	uint64_t sp = walk->frame.registers[ARCH_SP], top;
	return walk->count == 1 && sp % 16 == 8 && frame_read(&walk->frame, sp, &top) &&
	       is_generated(walk, top);
}

// Unless told otherwise, HotSpot's compiled code saves the frame pointer and leaves it as it is, so
// that it points past any number of callers. The outermost of them has then saved that very value.
bool walk_skips_java_frames(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uint64_t fp, saved_fp, return_address;
	if (!frame_register(frame, ARCH_FP, &fp))
		return false;
	if (has_no_frame_yet(walk))
		return true;
	for (uint64_t at = ALIGN_UP(frame->registers[ARCH_SP], 16);
	     at < fp && frame_read(frame, at, &saved_fp); at += 16)
		if (saved_fp == fp && frame_read(frame, at + 8, &return_address) &&
		    is_generated(walk, return_address) && is_calling_java(walk, fp, at + 16))
			return true;
	return false;
}

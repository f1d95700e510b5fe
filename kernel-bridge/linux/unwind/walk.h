// The unwinding of one stack, from the leaf outwards.
#pragma once

#include "kernel-bridge/linux/unwind/frame.h"
#include "kernel-bridge/linux/unwind/unwind.h"

struct walk {
	const struct unwind_request *request;
	struct frame frame;
	bool after_call; // the frame's program counter is a return address
	bool may_lack_frame; // although it has made a call
	struct unwind_code code; // that holds it
	size_t count;
	size_t certain_count; // the frames after these rest on inferred rules alone
	size_t doubted_count; // if not 0, callers may be missing after this many frames
	size_t work;
	struct stack_go_thread go; // as it was when the frame was the leaf
	struct frame_rule generated_rule;
};

// These turn the frame into its caller's, or return false with frame.failure set.
bool walk_leave_by_rule(struct walk *walk, const struct frame_rule *rule);
bool walk_leave_go_runtime(struct walk *walk, const struct frame_rule *rule); // for FRAME_GO_*

// Whether a frame of generated code, if it is a JVM's, has a frame pointer that passes callers by.
bool walk_skips_java_frames(struct walk *walk);

// Works out a rule for code that has none, by following what its instructions do to the stack:
// onward to a return, or else from the function's start. No branch is evaluated: a function's
// frame has one shape at each instruction, whichever way it got there.
#pragma once

#include "kernel-bridge/linux/unwind/arch.h"

struct inference_request {
	struct code code;
	size_t at; // of the next instruction to run; at most code.size
	bool after_call;
	size_t entry; // of the program's entry point, or SIZE_MAX
};

// For a file's code. Gives FRAME_UNKNOWN when in doubt. All add their effort to *work.
void infer_rule(const struct inference_request *request, size_t *work, struct frame_rule *rule_ret);

// For V8's built-in functions, many of which have no frame, and end in a jump.
void infer_v8_rule(const struct inference_request *request, size_t *work,
		   struct frame_rule *rule_ret);

// For the few bytes around a sample in generated code, which is taken to keep frame pointers
// unless they show that it has not yet, or no longer has, a frame.
void infer_generated_rule(struct code code, size_t at, size_t *work, struct frame_rule *rule_ret);

extern const struct frame_rule no_rule, frame_pointer_rule;

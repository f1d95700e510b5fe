// Evaluates the DWARF expressions of unwind rules: PLTs, signal frames, realigned stacks.
#pragma once

#include "kernel-bridge/linux/unwind/frame.h"

// Starts with *initial on the expression's stack unless it is NULL. Takes a bounded number of
// steps, which it adds to *work. On failure, sets frame->failure.
bool expression_evaluate(const uint8_t *bytes, size_t size, struct frame *frame,
			 const uint64_t *initial, size_t *work, uint64_t *result_ret);

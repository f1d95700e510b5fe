// Turns the fields of folded text back into rows of a model.
#pragma once

#include "base/clock.h"
#include "client/import/span.h"
#include "client/model/stack_text.h"

// When its threads begin, since the text has no times.
#define FOLDED_START_TIME NS_PER_S

// The caller sets `model`, and zeroes the rest.
struct folded_stacks {
	struct model *model;
	struct id_map threads, locations; // by their interned names
	text_buffer name;
};

void folded_stacks_deinit(struct folded_stacks *folded);

// Returns the one thread of that name, in a team of its own; 0 if the name is over 64 KiB.
uint32_t folded_thread(struct folded_stacks *folded, struct span name);

// Takes "outermost;...;leaf". Returns false for a name over 64 KiB, or over 65,536 frames.
bool folded_stack(struct folded_stacks *folded, struct span frames, uint32_t *stack_ret);

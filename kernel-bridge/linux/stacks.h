// Turns the stacks that the programs copy into frames. A function that returns false has started an
// errand for unwind rules, and must be called again after it.
#pragma once

#include "kernel-bridge/bridge_event.h"
#include "kernel-bridge/linux/task.h"

struct capture;

// The frames last until the next call.
bool stacks_unwind(struct capture *capture, struct task *task, const struct stack_record *record,
		   struct bridge_stack *stack_ret);

bool stacks_handle_sample(struct capture *capture, uint32_t cpu, const struct stack_record *record);

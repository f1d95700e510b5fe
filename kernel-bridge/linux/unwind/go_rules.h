// Rules for Go code, from the table that Go's own tracebacks use and that stripping leaves in
// place.
#pragma once

#include "base/go_table.h"
#include "kernel-bridge/linux/unwind/frame_rule.h"

// False for assembly that moves the stack pointer in ways that only its instructions show.
bool go_rules_cover(const struct go_function *function);

// `next` is the address of the next instruction to run. Returns false if it has no rule there.
bool go_rules_find(const struct go_table *table, uint64_t next, bool after_call,
		   struct frame_rule *rule_ret);

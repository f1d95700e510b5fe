// Runs DWARF's call frame instructions, in fixed memory and bounded time. libdw's interpreter has
// neither: one instruction that names a huge register makes it fill a gigabyte.
#pragma once

#include "base/cfi_table.h"
#include "kernel-bridge/linux/unwind/frame_rule.h"

// Gives the rule at `address` in `function`; FRAME_UNKNOWN if its instructions are damaged.
// The rule points into the table. Adds the instructions that it ran to *work.
void cfi_program_run(const struct cfi_table *table, const struct range *function, uint64_t address,
		     size_t *work, struct frame_rule *rule_ret);

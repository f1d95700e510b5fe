// Finds the rule for an instruction of a file, from the best source that has one, and caches it.
#pragma once

#include "kernel-bridge/linux/unwind/frame_rule.h"
#include "kernel-bridge/linux/unwind/unwind.h"

// `offset` is in the file; with `after_call`, it is that of a return address. The rule lasts until
// the next call. Adds the effort of a cache miss to *work.
const struct frame_rule *unwind_rules_find(struct unwind_rules *rules, uint64_t offset,
					   bool after_call, size_t *work);

// Whether an offset lies in an executable segment. A mapping can span more than that.
bool unwind_rules_hold_code(const struct unwind_rules *rules, uint64_t offset);

// Whether the file is the JVM's library.
bool unwind_rules_are_hotspots(const struct unwind_rules *rules);

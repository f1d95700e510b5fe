// How far a profile's stacks can be trusted, and which files are at fault.
#pragma once

#include "client/analysis/profile.h"

// Everything counts samples, or frames of samples. Tallies are ordered by their totals.
struct stack_quality {
	uint64_t stacks, whole_stacks;
	uint64_t frames, named_frames;
	tally broken; // by key_pair(the outermost frame's file, enum profilerd_stack_end)
	tally unnamed; // by file
};

struct stack_quality stack_quality_of(const struct profile *profile);
void stack_quality_deinit(struct stack_quality *quality);

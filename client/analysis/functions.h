// A profile's time by function. Outside the cpu view, time in the kernel and inside the C library
// belongs to the function that the program called: every wait ends in the same few functions.
#pragma once

#include "client/analysis/profile.h"

struct function_figures {
	uint64_t key; // the function
	int64_t self_ns; // as the leaf
	int64_t total_ns; // anywhere on the stack, once even if it recurs
	int64_t blocked_ns, runnable_ns; // the parts of total_ns that were not on a CPU
	// The commonest two callers that are named and not standard, while it was the leaf; 0 where
	// there is none. For a kernel function they are the innermost functions of call_path_own().
	uint32_t callers[2];
	int64_t callers_ns;
};

typedef KEYED(struct function_figures) function_table;

// Returns the functions that appear, ordered by self time.
function_table functions_of(const struct profile *profile);

struct hottest_function {
	uint64_t key; // the group
	uint32_t function;
	int64_t self_ns;
};

typedef KEYED(struct hottest_function) hottest_table;

hottest_table functions_hottest_by(const struct profile *profile, enum group_by by);

struct line_figures {
	uint64_t key; // key_pair(source, line)
	int64_t self_ns, total_ns;
};

// The surroundings of every function that has one name. Tallies are ordered by time.
struct function_focus {
	const char *name;
	int64_t self_ns, total_ns;
	tally callers, callees; // by function
	KEYED(struct line_figures) lines;
};

// Returns the functions that `name` stands for, ordered by total time: those with that very name,
// else with that name before their arguments, else those that contain it in any letter case.
function_table functions_matching(const struct model *model, const function_table *functions,
				  const char *name);

struct function_focus function_focus_on(const struct profile *profile, const char *name);
void function_focus_deinit(struct function_focus *focus);

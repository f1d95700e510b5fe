// Stacks as every format shows them: inlined calls spelled out, and marks for what no frame says.
// Only the stacks that are added appear, so an export holds no name from outside its selection.
#pragma once

#include "client/analysis/pass.h"

enum mark {
	MARK_NONE,
	MARK_TRUNCATED, // outermost, in a stack that is not whole
	MARK_RUNNABLE, // innermost, in time spent waiting for a CPU
	MARK_BLOCKED, // alone, in a wait whose stack is not known
	MARK_RUNNING, // alone, in running time without a stack
	MARK_THREAD, // for a format that puts a thread's name above its stacks
};

struct stack_marks {
	enum mark outer, inner;
};

// The marks around `stack`, for time spent in `state`. No stack is left without any frame.
struct stack_marks stack_marks_of(const struct model *model, uint32_t stack,
				  enum thread_state state);
const char *mark_name(enum mark mark);

// Returns the address of a location in a program or library, and else 0: others would give away
// where the kernel or a process lay in memory.
uint64_t address_in_file(const struct model *model, uint32_t location);

struct call_function {
	uint64_t key;
	const char *name;
	uint32_t file, source; // of the model; 0 for a mark, and if unknown
	enum mark mark;
	bool in_kernel;
};

struct call_frame {
	uint64_t key;
	uint32_t function; // an index
	// These are 0 in a tree that is by function.
	uint32_t location, source, line;
	uint32_t inline_depth;
};

// A node is named by its index plus 1, and 0 stands for none.
struct call_node {
	uint64_t key;
	uint32_t caller; // a lower node
	uint32_t frame; // an index
};

// The caller sets the first two members.
struct call_tree {
	const struct model *model;
	bool by_function; // Frames that differ only in their instruction or line are one.

	KEYED(struct call_function) functions;
	KEYED(struct call_frame) frames;
	KEYED(struct call_node) nodes;
	ARRAY(uint32_t) stack_nodes, pending;
};

void call_tree_deinit(struct call_tree *tree);

// Returns the node of the innermost frame.
uint32_t call_tree_add(struct call_tree *tree, uint32_t stack, enum thread_state state);

// Indexes of frames, outermost first. Start with { 0 } and reuse it. Its owner frees `items`.
typedef ARRAY(uint32_t) call_chain;

void call_tree_chain(const struct call_tree *tree, uint32_t node, call_chain *chain);

static inline const struct call_function *call_frame_function(const struct call_tree *tree,
							      uint32_t frame)
{
	return &tree->functions.items[tree->frames.items[frame].function];
}

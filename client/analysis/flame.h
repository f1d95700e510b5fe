// A flame graph: time by path of names. It takes any number of profiles, of any models, so it can
// also hold a baseline to compare with.
#pragma once

#include "client/analysis/call_tree.h"
#include "client/analysis/profile.h"

enum flame_kind {
	FLAME_USER,
	FLAME_KERNEL,
	FLAME_GENERATED,
	FLAME_MARK, // "[runnable]"
	FLAME_GROUP, // a thread or process, as the outermost name
};

// Its strings are those of a model.
struct flame_label {
	uint64_t key; // the same for this name and kind in any graph; below 2^48
	const char *name, *path;
	enum flame_kind kind;
};

struct flame_times {
	int64_t total_ns;
	int64_t runnable_ns, blocked_ns; // parts of it
	int64_t base_ns; // in the baseline
};

// Node 0 is the root, and has no label.
struct flame_node {
	uint64_t key;
	uint32_t parent; // a lower node
	uint32_t label;
	struct flame_times self;
};

enum flame_roots {
	ROOTS_NONE,
	ROOTS_THREAD, // by name
	ROOTS_PROCESS,
};

extern const char *const flame_roots_names[]; // ends with NULL

// For each kind of roots, a function that gives one key to the actors that share a root.
extern uint64_t (*const flame_kinships[])(const struct pass *pass, uint32_t actor);

// The caller sets the first two members.
struct flame {
	enum flame_roots roots;
	bool hides_kernel; // Time in the kernel then belongs to the function that entered it.

	KEYED(struct flame_label) labels;
	KEYED(struct flame_node) nodes;
};

void flame_deinit(struct flame *flame);

// `tree` is by function, and of the profile's model. It can serve many graphs.
void flame_add(struct flame *flame, const struct profile *profile, struct call_tree *tree,
	       bool is_base);

// The time of the stacks in which a name contains `text`, in any letter case.
int64_t flame_matching_ns(const struct flame *flame, const char *text);

struct flame_cut {
	bool inverted; // The innermost functions are next to the root.
	// The keys of the labels that lead to one node. What lies beside that path is left out.
	const uint64_t *focus;
	size_t focus_depth;
	// A box is left out if it has less than one in this many parts of the focus, on both sides.
	int64_t resolution;
};

struct flame_box {
	uint32_t parent; // a lower box
	uint32_t label;
	struct flame_times times; // with everything above it
	int64_t self_ns;
};

typedef ARRAY(struct flame_box) flame_boxes;

// Returns what there is to draw, the root first. The caller frees `items`.
flame_boxes flame_cut_out(const struct flame *flame, const struct flame_cut *cut);

// Puts actors into the groups that --by names.
#pragma once

#include "client/analysis/pass.h"

enum group_by {
	BY_THREAD,
	BY_PROCESS,
	BY_COMMAND,
	BY_CGROUP,
	BY_STACK,
	BY_POOL, // for screens: the threads of a process whose names differ only in a final number
};

extern const char *const group_by_names[]; // ends with NULL

// A group is a number: a thread, a team or a cgroup of the model. With BY_STACK it is a stack, and
// actors all fall into group 0.
struct grouping {
	const struct pass *pass;
	enum group_by by;

	ARRAY(uint32_t) groups; // by team, or for pools by thread
};

void grouping_deinit(struct grouping *grouping);
uint32_t grouping_of_actor(struct grouping *grouping, uint32_t actor);

struct group_identity {
	const char *name;
	int32_t pid, tid; // 0 where the group has none, or several
};

struct group_identity group_identify(const struct model *model, enum group_by by, uint32_t group);

// Threads as a sentence names them: one that stands out by itself, and the rest by their names.
struct crowd {
	uint64_t key;
	int64_t total;
	uint32_t actor; // one of them; 0 for nobody
	uint32_t size;
	bool numbered; // Their names differ in a final number.
};

typedef KEYED(struct crowd) crowd_table;

// Takes amounts by actor, and returns crowds ordered by their totals. Unless it is NULL,
// `membership` gets the key of each actor's crowd.
crowd_table crowds_of(const struct pass *pass, const tally *actors, struct id_map *membership);
int64_t crowds_total(const crowd_table *crowds);

// A pool is known by its first thread, and a process's main thread is one by itself. Gives only
// `size` and `numbered`.
struct crowd pool_members(const struct model *model, uint32_t pool);
size_t pool_stem_length(const char *name); // without the final number

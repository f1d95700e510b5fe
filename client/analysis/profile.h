// Time by actor and stack: what flame graphs and function tables are made from.
#pragma once

#include "client/analysis/groups.h"

enum profile_view {
	PROFILE_CPU, // samples
	PROFILE_OFFCPU, // time blocked
	PROFILE_WALL, // samples (without them, time running), time blocked and time runnable
};

extern const char *const profile_view_names[]; // ends with NULL

// The subscription flag without which the view is empty.
uint32_t profile_view_flag(enum profile_view view);

struct profile_entry {
	uint64_t key;
	int64_t time_ns;
	uint64_t count; // of samples, or of waits
	uint32_t actor; // in the result of profile_by(), the group
	uint32_t stack; // 0 if unknown, as it is for a thread that was preempted
	enum thread_state state; // RUNNING, BLOCKED, or WOKEN for all runnable time
};

typedef KEYED(struct profile_entry) profile_table;

// One sample, or one interval.
struct profile_piece {
	int64_t end, time_ns;
	uint64_t count;
	uint32_t thread, actor, stack;
	uint16_t cpu;
	enum thread_state state;
	bool is_sample;
};

struct profile;
typedef void profile_taker(struct profile *profile, const struct profile_piece *piece);

struct profile {
	struct observer observer;
	enum profile_view view;
	profile_table entries;
	int64_t total_ns;
	uint64_t samples;
	profile_taker *take;
};

void profile_observe(struct profile *profile, struct pass *pass, enum profile_view view);
void profile_deinit(struct profile *profile);

// For a timeline: hands each piece to `take`, and keeps no entries.
void profile_observe_pieces(struct profile *profile, struct pass *pass, enum profile_view view,
			    profile_taker *take);

// Returns an entry for each group, or with BY_STACK for each sequence of functions and state,
// ordered by time.
profile_table profile_by(const struct profile *profile, enum group_by by);

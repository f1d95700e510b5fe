// What threads were blocked on, and where in their code.
#pragma once

#include "client/analysis/call_path.h"
#include "client/analysis/groups.h"
#include "client/analysis/histogram.h"

enum wait_category {
	WAIT_FOR_IO,
	WAIT_FOR_LOCK,
	WAIT_FOR_OTHER,
	WAIT_IDLE, // for work, time or a child: nothing holds the thread up
	WAIT_CATEGORY_COUNT,
};

struct wait_figures {
	uint64_t key;
	uint64_t site, objects; // from waits_by_site(): which site, and how many objects it had
	int64_t total_ns; // with the waits that span a loss, which `lengths` leaves out
	struct histogram lengths;
	uint32_t group; // from waits_by_site()
	uint32_t wait_object, stack; // of the largest part
	int64_t largest_part_ns;
	uint32_t actor; // of the largest part
	uint32_t longest_thread; // whose wait was lengths.max
	enum wait_category category;
	int64_t inferred_ns; // in waits whose stack was taken from a like wait
	int64_t open_ns; // in waits that had not ended
};

typedef KEYED(struct wait_figures) wait_table;

struct waits {
	struct observer observer;
	wait_table parts; // by actor, object and stack
	ARRAY(uint32_t) latest_parts; // by actor, since most threads wait where they did before
};

void waits_observe(struct waits *waits, struct pass *pass);
void waits_deinit(struct waits *waits);

// Both return rows ordered by total time. The first has one for each group and site, the second
// for each object.
wait_table waits_by_site(const struct waits *waits, enum group_by by);
wait_table waits_by_object(const struct waits *waits);
void wait_table_deinit(wait_table *table);

// Whether a thread other than the main one waited here for work, and none came.
bool wait_is_background(const struct pass *pass, const struct wait_figures *site);

// A site is a call that waits: for one global lock, or for any number of files, sockets and other
// futexes. Without stacks, it is a system call with its file or lock. Its number is the same in
// every recording. This remembers the sites that it has seen.
struct wait_sites {
	const struct model *model;
	struct id_map known;
	frame_list frames;
};

void wait_sites_deinit(struct wait_sites *sites);
uint64_t wait_site(struct wait_sites *sites, uint32_t wait_object, uint32_t stack);

// As in SQL: "io", "futex", "sleep", "poll" or "other".
const char *wait_kind_name(enum profilerd_wait_kind kind);

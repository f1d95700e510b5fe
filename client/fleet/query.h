// Asks ClickHouse for the sums over a part of the fleet.
#pragma once

#include "client/analysis/comparison.h"
#include "client/fleet/clickhouse.h"
#include "client/import/folded_stacks.h"

struct word_list {
	const char *const *items;
	size_t count;
};

// Rows must have every label, and match one glob of each other list that has any.
struct fleet_selection {
	int64_t since_s, until_s; // of an interval's start; the second is not included
	struct word_list labels, hosts, commands;
	const char *cgroup; // with those below it; or NULL
};

// Sums of time are reals, since those of a large fleet do not fit 64 bits of nanoseconds.
struct fleet_group {
	char *name;
	uint64_t hosts, samples, lost_events, dropped_batches, io_bytes;
	uint64_t first_s, last_s, finest_sample_ns, coarsest_sample_ns;
	double covered_ns, cpu_ns, runnable_ns, blocked_ns;
	// These cost most, and the group of everything lacks them.
	uint64_t io_requests, runq_max_ns, io_max_ns, runq_p99_ns, io_p99_ns;
};

typedef ARRAY(struct fleet_group) fleet_groups;

void fleet_groups_deinit(fleet_groups *groups);

// A group for each value of `column`, or with NULL one for everything. `order` is a member's name.
int fleet_query_groups(struct clickhouse *server, const struct fleet_selection *selection,
		       const char *column, const char *order, fleet_groups *groups_ret,
		       struct error *err);

// The span of all intervals' starts. Gives -ENODATA if there are none.
int fleet_query_range(struct clickhouse *server, int64_t *first_s_ret, int64_t *last_s_ret,
		      struct error *err);

// Stacks under their commands, in the form that the analyses and exports take. It must not move.
struct fleet_profile {
	struct model *model;
	struct selection selection; // as long as the hosts' recorded time together
	struct pass pass;
	struct compared analyses; // of which only the profile is filled
	int64_t divisor; // of every time and count; above 1 only if they would not fit
	bool is_cut; // The lightest stacks are lumped together.
};

// `total` is the one group of the same selection.
int fleet_query_profile(struct clickhouse *server, const struct fleet_selection *selection,
			const struct fleet_group *total, enum profile_view view,
			struct fleet_profile *fleet, struct error *err);
void fleet_profile_deinit(struct fleet_profile *fleet); // Accepts a zeroed one.

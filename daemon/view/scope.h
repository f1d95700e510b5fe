// Which teams a subscriber follows: those that it asked for, and may see.
#pragma once

#include "base/error.h"
#include "daemon/caller.h"

struct scope {
	struct caller caller;
	bool by_descent;
	uint64_t cgroup; // 0 for every cgroup
	// By team slot. Descent is noted at the fork, so it outlasts the parent.
	ARRAY(bool) descends;
	bool may_have_strays;
};

void scope_deinit(struct scope *scope);

// Limits the scope to these processes and their descendants.
int scope_follow_pids(struct scope *scope, const struct census *census, const int32_t *pids,
		      size_t count, struct error *err);

// Notes a new team's descent. Returns 0 or -ENOMEM.
int scope_add_team(struct scope *scope, const struct team *team, const struct team *creator);

// Takes in teams that a scan found before their parents. Returns whether there were any, or
// -ENOMEM.
int scope_adopt_teams(struct scope *scope, const struct census *census);

bool scope_holds(const struct scope *scope, const struct team *team);

static inline bool scope_is_everything(const struct scope *scope)
{
	return scope->caller.sees_everything && !scope->by_descent && !scope->cgroup;
}

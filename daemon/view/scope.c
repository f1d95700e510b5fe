#include "daemon/view/scope.h"

#include <stdlib.h>

void scope_deinit(struct scope *scope)
{
	free(scope->descends.items);
}

static bool descends(const struct scope *scope, const struct team *team)
{
	return team->slot < scope->descends.capacity && scope->descends.items[team->slot];
}

static int set_descends(struct scope *scope, const struct team *team, bool value)
{
	if (descends(scope, team) == value)
		return 0;
	if (ARRAY_RESERVE(&scope->descends, team->slot + 1) < 0)
		return -ENOMEM;
	scope->descends.items[team->slot] = value;
	return 0;
}

// Returns whether any were found, or -ENOMEM. The census lists nearly every parent before its
// children, so a pass or two finds them all.
static int find_descendants(struct scope *scope, const struct census *census)
{
	for (int found_any = 0;; found_any = 1) {
		bool found = false;
		const struct team *team;
		TAILQ_FOREACH(team, &census->teams, in_census) {
			const struct team *parent = census_find_team(census, team->parent_id);
			// A younger "parent" only has the pid of the true one.
			if (descends(scope, team) || !parent || !descends(scope, parent) ||
			    parent->start_time > team->start_time)
				continue;
			if (set_descends(scope, team, true) < 0)
				return -ENOMEM;
			found = true;
		}
		if (!found)
			return found_any;
	}
}

int scope_follow_pids(struct scope *scope, const struct census *census, const int32_t *pids,
		      size_t count, struct error *err)
{
	scope->by_descent = true;
	for (size_t i = 0; i < count; i++) {
		const struct team *team = pids[i] > 0 ? census_find_team(census, pids[i]) : NULL;
		if (!team)
			return error_set(err, -ESRCH, "there is no process %d", pids[i]);
		if (!caller_may_see(&scope->caller, team))
			return error_set(err, -EACCES,
					 "process %d belongs to another user, or has privileges\n"
					 "  run as root, or as a member of the group 'profiler'",
					 pids[i]);
		if (set_descends(scope, team, true) < 0)
			return error_no_memory(err);
	}
	return find_descendants(scope, census) < 0 ? error_no_memory(err) : 0;
}

int scope_add_team(struct scope *scope, const struct team *team, const struct team *creator)
{
	bool inherits = creator && descends(scope, creator);
	scope->may_have_strays |= inherits && team->flags & PROFILERD_TASK_PRESENT;
	return set_descends(scope, team, inherits);
}

int scope_adopt_teams(struct scope *scope, const struct census *census)
{
	if (!scope->may_have_strays)
		return 0;
	scope->may_have_strays = false;
	return find_descendants(scope, census);
}

static bool is_in_cgroup(const struct team *team, uint64_t cgroup)
{
	for (size_t i = 0; i < team->cgroup_ids.count; i++)
		if (team->cgroup_ids.items[i] == cgroup)
			return true;
	return false;
}

bool scope_holds(const struct scope *scope, const struct team *team)
{
	return (!scope->by_descent || descends(scope, team)) &&
	       (!scope->cgroup || is_in_cgroup(team, scope->cgroup)) &&
	       caller_may_see(&scope->caller, team);
}

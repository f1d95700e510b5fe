#include "client/analysis/groups.h"

const char *const group_by_names[] = { "thread", "process", "command", "cgroup", "stack", NULL };

void grouping_deinit(struct grouping *grouping)
{
	free(grouping->team_groups.items);
}

// A process is known by its last team, and a command by the last team of that name.
static void group_teams(struct grouping *grouping)
{
	const struct model *model = grouping->pass->model;
	ARRAY_AT(&grouping->team_groups, model->teams.count - 1);
	uint32_t *groups = grouping->team_groups.items;
	for (uint32_t team = 0; team < model->teams.count; team++)
		groups[team] = team;

	AUTO(id_map_deinit) struct id_map by_name = { 0 };
	for (uint32_t team = (uint32_t)model->teams.count - 1; team > 0; team--) {
		const struct team *row = &model->teams.items[team];
		uint64_t namesake = id_map_get_number(&by_name, (uintptr_t)row->name);
		if (grouping->by == BY_PROCESS && row->previous)
			groups[row->previous] = groups[team];
		else if (grouping->by == BY_COMMAND && namesake)
			groups[team] = (uint32_t)namesake;
		else if (grouping->by == BY_COMMAND)
			must(id_map_set_number(&by_name, (uintptr_t)row->name, team));
	}
}

uint32_t grouping_of_actor(struct grouping *grouping, uint32_t actor)
{
	const struct model *model = grouping->pass->model;
	const struct actor *row = &grouping->pass->actors.items[actor];
	switch (grouping->by) {
	case BY_THREAD:
		return row->thread;
	case BY_CGROUP:
		return model->teams.items[row->team].cgroup;
	case BY_STACK:
		return 0;
	default:
		if (grouping->team_groups.count != model->teams.count)
			group_teams(grouping);
		return grouping->team_groups.items[row->team];
	}
}

struct group_identity group_identify(const struct model *model, enum group_by by, uint32_t group)
{
	if (!group || by == BY_STACK)
		return (struct group_identity){ .name = "[unknown]" };
	if (by == BY_CGROUP)
		return (struct group_identity){ .name = model->cgroups.items[group] };
	if (by == BY_THREAD) {
		const struct thread *thread = &model->threads.items[group];
		if (thread_is_stand_in(thread))
			return (struct group_identity){ .name = "[outside the scope]" };
		return (struct group_identity){ thread->name, thread->pid, thread->tid };
	}
	const struct team *team = &model->teams.items[group];
	return (struct group_identity){ team->name, by == BY_PROCESS ? team->pid : 0 };
}

static uint64_t crowd_key(const struct pass *pass, uint32_t actor, bool stands_out)
{
	const struct thread *thread = pass_actor_thread(pass, actor);
	if (thread_is_stand_in(thread))
		return thread_is_idle(thread) ? 1 : 2;
	if (stands_out || !actor)
		return key_pair(actor, 3);
	return (uintptr_t)pass_actor_name(pass, actor) << 2;
}

crowd_table crowds_of(const struct pass *pass, const tally *actors, struct id_map *membership)
{
	int64_t total = 0;
	ARRAY_FOREACH(actors, row)
		total += row->total;

	crowd_table crowds = { 0 };
	ARRAY_FOREACH(actors, row) {
		uint32_t actor = (uint32_t)row->key;
		struct crowd *crowd =
			KEYED_AT(&crowds, crowd_key(pass, actor, row->total > total / 5 * 2));
		crowd->total += row->total;
		crowd->actor = actor;
		crowd->size++;
		if (membership)
			must(id_map_set_number(membership, actor, crowd->key));
	}
	KEYED_SORT(&crowds, total);
	return crowds;
}

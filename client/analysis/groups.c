#include "client/analysis/groups.h"

#include <ctype.h>
#include <string.h>

const char *const group_by_names[] = { "thread", "process", "command", "cgroup", "stack", NULL };

void grouping_deinit(struct grouping *grouping)
{
	free(grouping->groups.items);
}

// A process is known by its last team, and a command by the last team of that name.
static void group_teams(struct grouping *grouping)
{
	const struct model *model = grouping->pass->model;
	ARRAY_AT(&grouping->groups, model->teams.count - 1);
	uint32_t *groups = grouping->groups.items;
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

size_t pool_stem_length(const char *name)
{
	size_t length = strlen(name);
	while (length && isdigit((unsigned char)name[length - 1]))
		length--;
	return length;
}

static uint64_t pool_key(const struct thread *thread)
{
	return id_mix_prefix(key_pair(thread->team, thread_is_main(thread)), thread->name,
			     pool_stem_length(thread->name));
}

struct crowd pool_members(const struct model *model, uint32_t pool)
{
	const struct thread *first = &model->threads.items[pool];
	struct crowd members = { 0 };
	ARRAY_FOREACH(&model->threads, thread) {
		if (thread->team == first->team && pool_key(thread) == pool_key(first)) {
			members.size++;
			members.numbered |= thread->name != first->name;
		}
	}
	return members;
}

static void group_pools(struct grouping *grouping)
{
	const struct model *model = grouping->pass->model;
	AUTO(keyed_deinit) tally firsts = { 0 };
	for (uint32_t thread = 1; thread < model->threads.count; thread++) {
		struct tally_row *first =
			KEYED_AT(&firsts, pool_key(&model->threads.items[thread]));
		first->total = first->total ?: thread;
		*ARRAY_AT(&grouping->groups, thread) = (uint32_t)first->total;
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
	case BY_POOL:
		if (!grouping->groups.count)
			group_pools(grouping);
		return *ARRAY_AT(&grouping->groups, row->thread);
	default:
		if (grouping->groups.count != model->teams.count)
			group_teams(grouping);
		return grouping->groups.items[row->team];
	}
}

struct group_identity group_identify(const struct model *model, enum group_by by, uint32_t group)
{
	if (!group || by == BY_STACK)
		return (struct group_identity){ .name = "[unknown]" };
	if (by == BY_CGROUP)
		return (struct group_identity){ .name = model->cgroups.items[group] };
	if (by == BY_THREAD || by == BY_POOL) {
		const struct thread *thread = &model->threads.items[group];
		if (thread_is_stand_in(thread))
			return (struct group_identity){ .name = "[not recorded]" };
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
	const char *name = pass_actor_name(pass, actor);
	size_t length = thread_is_main(thread) ? strlen(name) : pool_stem_length(name);
	return id_mix_prefix(0, name, length) << 3 | 4;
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
		crowd->numbered |= crowd->size && pass_actor_name(pass, crowd->actor) !=
							  pass_actor_name(pass, actor);
		crowd->actor = actor;
		crowd->size++;
		if (membership)
			must(id_map_set_number(membership, actor, crowd->key));
	}
	KEYED_SORT(&crowds, total);
	return crowds;
}

int64_t crowds_total(const crowd_table *crowds)
{
	int64_t total = 0;
	ARRAY_FOREACH(crowds, crowd)
		total += crowd->total;
	return total;
}

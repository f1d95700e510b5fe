#include "kernel-bridge/linux/process_text.h"

#include <string.h>

#include "base/cleanup.h"

void team_read_args(struct team *team, const struct task_record *record, const struct team *creator)
{
	const char *args = (const char *)(record + 1) + record->cgroup_size;
	size_t size = record->args_size;
	// A fork cannot read arguments that are swapped out.
	if (!size && creator) {
		args = creator->args;
		size = strlen(args);
	}
	while (size && !args[size - 1])
		size--;
	char *joined = malloc(size + 1);
	if (!joined)
		return;
	for (size_t i = 0; i < size; i++)
		joined[i] = args[i] ? args[i] : ' ';
	joined[size] = '\0';
	free(team->args);
	team->args = joined;
}

bool team_read_cgroup(struct team *team, const struct task_record *record)
{
	char buffer[CGROUP_CHAIN_MAX + 1];
	char *path = &buffer[CGROUP_CHAIN_MAX];
	*path = '\0';
	uint64_t former_leaf = team->cgroup_ids.count ? team->cgroup_ids.items[0] : 0;
	team->cgroup_ids.count = 0;

	const char *entry = (const char *)(record + 1), *end = entry + record->cgroup_size;
	while (entry < end) {
		uint64_t id;
		memcpy(&id, entry, sizeof(id));
		entry += sizeof(id);
		size_t length = strlen(entry);
		path -= length;
		memcpy(path, entry, length);
		*--path = '/';
		entry += length + 1;
		if (ARRAY_PUSH(&team->cgroup_ids, id) < 0)
			break;
	}
	char *copy = strdup(*path ? path : "/");
	if (copy) {
		free(team->cgroup);
		team->cgroup = copy;
	}
	return former_leaf != (team->cgroup_ids.count ? team->cgroup_ids.items[0] : 0);
}

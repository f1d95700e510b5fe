#include "client/profctl/flag_names.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "protocol/profilerd_wire.h"

#define SEPARATORS ", \t\r\n"

static const struct {
	const char *name;
	uint32_t flags;
} names[] = {
	{ "all", PROFILERD_ALL_EVENTS },
	{ "teams", B_SYSTEM_PROFILER_TEAM_EVENTS },
	{ "threads", B_SYSTEM_PROFILER_THREAD_EVENTS },
	{ "images", B_SYSTEM_PROFILER_IMAGE_EVENTS },
	{ "samples", B_SYSTEM_PROFILER_SAMPLING_EVENTS },
	{ "sched", B_SYSTEM_PROFILER_SCHEDULING_EVENTS },
	{ "io", B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS },
	{ "offcpu", PROFILERD_OFFCPU_EVENTS },
	{ "snapshots", PROFILERD_SNAPSHOT_EVENTS },
};

const char *flag_name_at(size_t index)
{
	return index < ARRAY_SIZE(names) ? names[index].name : NULL;
}

static uint32_t flags_named(const char *word, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strlen(names[i].name) == length && !strncasecmp(names[i].name, word, length))
			return names[i].flags;
	return 0;
}

int flag_names_parse(const char *list, uint32_t *flags_ret, struct error *err)
{
	*flags_ret = 0;
	list += strspn(list, SEPARATORS);
	do {
		size_t length = strcspn(list, SEPARATORS);
		uint32_t flags = flags_named(list, length);
		if (!flags)
			return error_set(
				err, -EINVAL,
				"there is no flag '%.*s'\n"
				"  the flags are teams, threads, images, samples, sched, io, "
				"offcpu, snapshots and all",
				(int)length, list);
		*flags_ret |= flags;
		list += length + strspn(list + length, SEPARATORS);
	} while (*list);
	return 0;
}

struct flag_names flag_names_of(uint32_t flags)
{
	struct flag_names list = { "" };
	for (size_t i = 1, used = 0; i < ARRAY_SIZE(names); i++)
		if (flags & names[i].flags)
			used += (size_t)snprintf(list.text + used, sizeof(list.text) - used, "%s%s",
						 used ? "," : "", names[i].name);
	return list;
}

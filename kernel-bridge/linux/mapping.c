#include "kernel-bridge/linux/mapping.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define DELETED " (deleted)"
#define ANONYMOUS "[anon]"
#define ESCAPED_NEWLINE "\\012"

// Memory that the kernel backs with a file of its own making.
static bool is_anonymous(const struct mapping *facts, const char *path)
{
	static const char *const prefixes[] = { "/dev/zero", "/anon_hugepage", "/SYSV", "//anon" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return !facts->inode;
}

struct mapping *mapping_create(const struct mapping *facts, const char *path, size_t path_length)
{
	struct mapping *mapping =
		malloc(sizeof(*mapping) + MAX(path_length + 1, sizeof(ANONYMOUS)));
	if (!mapping)
		return NULL;
	*mapping = *facts;
	size_t suffix = strlen(DELETED);
	if (path_length > suffix && memcmp(path + path_length - suffix, DELETED, suffix) == 0)
		path_length -= suffix;
	*(char *)mempcpy(mapping->path, path, path_length) = '\0';

	if (is_anonymous(facts, mapping->path)) {
		mapping->file_offset = mapping->inode = mapping->generation = mapping->device = 0;
		if (strcmp(mapping->path, "[vdso]") != 0)
			memcpy(mapping->path, ANONYMOUS, sizeof(ANONYMOUS));
	}
	return mapping;
}

// "start-end r-xp offset major:minor inode   path"
struct mapping *mapping_parse(char *line, int64_t time)
{
	struct mapping facts = { .time = time };
	char *at;
	facts.start = strtoull(line, &at, 16);
	if (*at != '-')
		return NULL;
	facts.end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6 || at[3] != 'x' || (int64_t)facts.start < 0)
		return NULL;
	facts.file_offset = strtoull(at + 6, &at, 16);
	uint32_t major = strtoul(at, &at, 16);
	facts.device = kernel_device(major, strtoul(at + !!*at, &at, 16));
	facts.inode = strtoull(at, &at, 10);

	char *path = at + strspn(at, " ");
	for (at = path; (at = strstr(at, ESCAPED_NEWLINE));) {
		*at++ = '\n';
		const char *rest = at + strlen(ESCAPED_NEWLINE) - 1;
		memmove(at, rest, strlen(rest) + 1);
	}
	return mapping_create(&facts, path, strlen(path));
}

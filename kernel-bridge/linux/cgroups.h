// Finds a cgroup's id from its path, without leaving the cgroup file system.
#pragma once

#include <stdint.h>

#include "base/error.h"

struct cgroups {
	int root_fd; // -1 if cgroup2 is not mounted
	char *mount_point;
};

void cgroups_init(struct cgroups *cgroups);
void cgroups_deinit(struct cgroups *cgroups);
int cgroups_find(const struct cgroups *cgroups, const char *path, uint64_t *id_ret,
		 struct error *err);

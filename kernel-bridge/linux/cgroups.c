#include "kernel-bridge/linux/cgroups.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

#define ROOT_CGROUP_ID 1

DEFINE_CLEANUP(mount_table_cleanup, FILE *, endmntent)

void cgroups_init(struct cgroups *cgroups)
{
	*cgroups = (struct cgroups){ .root_fd = -1 };
	AUTO(mount_table_cleanup) FILE *mounts = setmntent("/proc/self/mounts", "re");
	for (struct mntent *mount;
	     mounts && !cgroups->mount_point && (mount = getmntent(mounts));) {
		if (strcmp(mount->mnt_type, "cgroup2") != 0)
			continue;
		cgroups->mount_point = strdup(mount->mnt_dir);
		cgroups->root_fd = open(mount->mnt_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
}

void cgroups_deinit(struct cgroups *cgroups)
{
	fd_cleanup(&cgroups->root_fd);
	free(cgroups->mount_point);
}

static const char *below_mount(const struct cgroups *cgroups, const char *path)
{
	size_t length = strlen(cgroups->mount_point);
	if (strncmp(path, cgroups->mount_point, length) == 0 &&
	    (!path[length] || path[length] == '/'))
		path += length;
	return path + strspn(path, "/");
}

static bool climbs(const char *path)
{
	for (const char *dots = path; (dots = strstr(dots, "..")); dots += 2)
		if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
			return true;
	return false;
}

int cgroups_find(const struct cgroups *cgroups, const char *path, uint64_t *id_ret,
		 struct error *err)
{
	if (cgroups->root_fd < 0 || !cgroups->mount_point)
		return error_set(err, -EOPNOTSUPP,
				 "a cgroup scope needs cgroup v2, which is not mounted");
	if (!*path || climbs(path))
		return error_set(err, -EINVAL, "a cgroup's path cannot be empty or hold '..'");
	struct stat status;
	if (fstatat(cgroups->root_fd, below_mount(cgroups, path), &status, AT_EMPTY_PATH) < 0 ||
	    !S_ISDIR(status.st_mode))
		return error_set(err, -ENOENT, "there is no cgroup %s below %s", path,
				 cgroups->mount_point);
	*id_ret = status.st_ino == ROOT_CGROUP_ID ? 0 : status.st_ino;
	return 0;
}

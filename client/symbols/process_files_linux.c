#include "client/symbols/process_files.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

int process_root_open(int32_t pid)
{
	char path[32] = "/";
	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/root", pid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int locate_in_root(int root, const char *path, uint64_t flags)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC | flags,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

// Opening can have effects of its own, so a file is first only located, and looked at.
static int open_if_regular(int located, struct stat *status_ret)
{
	if (located < 0 || fstat(located, status_ret) < 0 || !S_ISREG(status_ret->st_mode))
		return -1;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", located);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int process_directory_open(int root, const char *path)
{
	return locate_in_root(root, path, O_DIRECTORY);
}

int process_file_open(int root, const char *path)
{
	AUTO_CLOSE int located = locate_in_root(root, path, 0);
	struct stat status;
	return open_if_regular(located, &status);
}

int process_owned_file_open(int directory, const char *name, uint32_t uid)
{
	AUTO_CLOSE int located = openat(directory, name, O_PATH | O_CLOEXEC | O_NOFOLLOW);
	struct stat status;
	AUTO_CLOSE int fd = open_if_regular(located, &status);
	return fd >= 0 && status.st_uid == uid && status.st_nlink == 1 ? TAKE_FD(fd) : -1;
}

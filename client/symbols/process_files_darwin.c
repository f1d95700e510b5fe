// macOS has no containers, so every process has our root.
#include "client/symbols/process_files.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/cleanup.h"

int process_root_open(int32_t pid)
{
	return process_directory_open(AT_FDCWD, "/");
}

int process_directory_open(int root, const char *path)
{
	return openat(root, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

// A file cannot be located without opening it, so it is looked at before and after.
static int open_if_regular(int directory, const char *path, bool follows, struct stat *status_ret)
{
	if (fstatat(directory, path, status_ret, follows ? 0 : AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status_ret->st_mode))
		return -1;
	AUTO_CLOSE int fd =
		openat(directory, path,
		       O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | (follows ? 0 : O_NOFOLLOW));
	return fd >= 0 && fstat(fd, status_ret) == 0 && S_ISREG(status_ret->st_mode) ? TAKE_FD(fd)
										     : -1;
}

int process_file_open(int root, const char *path)
{
	struct stat status;
	return open_if_regular(root, path, true, &status);
}

int process_owned_file_open(int directory, const char *name, uint32_t uid)
{
	struct stat status;
	AUTO_CLOSE int fd = open_if_regular(directory, name, false, &status);
	return fd >= 0 && status.st_uid == uid && status.st_nlink == 1 ? TAKE_FD(fd) : -1;
}

#include "client/store/scratch.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/cleanup.h"

int scratch_init(struct scratch *scratch, const char *file_name, struct error *err)
{
	const char *parent = getenv("TMPDIR");
	parent = parent && *parent ? parent : "/tmp";
	snprintf(scratch->folder, sizeof(scratch->folder), "%s/profctl-XXXXXX", parent);
	if (!mkdtemp(scratch->folder)) {
		*scratch->folder = '\0';
		return error_errno(err, "cannot make a scratch folder in %s", parent);
	}
	snprintf(scratch->path, sizeof(scratch->path), "%s/%s", scratch->folder, file_name);
	return 0;
}

void scratch_deinit(struct scratch *scratch)
{
	// A folder that was given to another user could have become a link.
	AUTO_CLOSE int fd = open(scratch->folder, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *files = fd < 0 ? NULL : fdopendir(fd);
	if (!files)
		return;
	for (const struct dirent *file; (file = readdir(files));)
		unlinkat(fd, file->d_name, 0);
	(void)TAKE_FD(fd);
	closedir(files);
	rmdir(scratch->folder);
	*scratch->folder = '\0';
}

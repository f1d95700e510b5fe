#include "client/symbols/debug_dirs.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

void debug_dirs_walk(const struct symbolizer_options *options,
		     void (*visit)(void *context, const char *path), void *context)
{
	for (size_t i = 0; i < options->debug_dir_count; i++) {
		char *const start[] = { (char *)options->debug_dirs[i], NULL };
		FTS *walk = fts_open(start, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
		if (!walk)
			continue;
		// Links to files count, as in a .build-id tree; one to a directory could lead
		// anywhere.
		struct stat status;
		for (FTSENT *entry; (entry = fts_read(walk));)
			if (stat(entry->fts_path, &status) == 0 && S_ISREG(status.st_mode))
				visit(context, entry->fts_path);
		fts_close(walk);
	}
}

int debug_dirs_open(const char *path)
{
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

// A private folder under $TMPDIR, for one file that something else has to open by its name.
#pragma once

#include <limits.h>

#include "base/error.h"

// Zeroed, it has no folder.
struct scratch {
	char folder[PATH_MAX];
	char path[PATH_MAX + NAME_MAX + 1]; // of the file, which the caller creates
};

int scratch_init(struct scratch *scratch, const char *file_name, struct error *err);

// Deletes the folder and the files in it. Can be called again.
void scratch_deinit(struct scratch *scratch);

// The directories that the user gave for debug files.
#pragma once

#include "client/symbols/symbols.h"

// Visits each regular file, at any depth.
void debug_dirs_walk(const struct symbolizer_options *options,
		     void (*visit)(void *context, const char *path), void *context);

int debug_dirs_open(const char *path); // Returns a descriptor, or -1.

// Creates recordings and exports safely: mode 0600, owned by the user who ran sudo, and never
// through a symbolic link. A previous file is kept as PATH.old, unless it is being written.
#pragma once

#include <stdio.h>

#include "base/error.h"

// Leaves an empty regular file at `path`. Refuses a device or FIFO.
int output_file_create(const char *path, struct error *err);

// For an export. Writes into a device or FIFO, and to stdout if `path` is NULL or "-".
int output_stream_open(const char *path, FILE **stream_ret, struct error *err);

// Closes the stream, unless it is stdout, and reports any write that failed.
int output_stream_close(FILE *stream, const char *path, struct error *err);

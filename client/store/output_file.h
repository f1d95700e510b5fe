// Creates recordings and exports safely: mode 0600, owned by the user who ran sudo, and never
// through a symbolic link. A previous file is kept as PATH.old, unless it is being written.
//
// Closing any descriptor of a file drops the process's SQLite locks on it. So call these only for
// files that the process does not have open in SQLite, and close a claim after the database.
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

// Leaves an empty regular file at `path`. Refuses a device or FIFO.
int output_file_create(const char *path, struct error *err);

// The same, and returns a descriptor: the file counts as being written until that is closed.
int output_file_claim_new(const char *path, struct error *err);

// Claims a file as it is. Returns -ENOENT if there is none.
int output_file_claim(const char *path, struct error *err);

bool output_file_is_claimed(const char *path);
int output_file_wait_until_free(const char *path, struct error *err);

// Asks the file's writer to finish, and waits until it has. That needs no daemon and no pid. The
// writer keeps the descriptor of a watch, closes it as it does a claim, and asks from time to time.
int output_file_stop_writer(const char *path, struct error *err);
int output_file_watch(const char *path, struct error *err);
bool output_file_should_stop(int watch);

// Returns an absolute path without links in its folders, for the caller to free; NULL on failure.
char *output_path_resolve(const char *path, struct error *err);

// Deletes what a failure left half written, if that is a regular file.
void output_file_discard(const char *path);

// Refuses to let `output`, which can be NULL, replace the file that is being read.
int output_check_differs(const char *output, const char *input, struct error *err);

// For an export. Writes into a device or FIFO, and to stdout if `path` is NULL or "-".
int output_stream_open(const char *path, FILE **stream_ret, struct error *err);

// Closes the stream, unless it is stdout, and reports any write that failed.
int output_stream_close(FILE *stream, const char *path, struct error *err);

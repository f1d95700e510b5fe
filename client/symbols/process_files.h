// Opens paths that a profiled process chose, as that process sees them. Whatever is there, these
// never wait for a FIFO or a lease, open a device, or leave the process's root.
//
// Each returns a descriptor, or a negative number.
#pragma once

#include <stdint.h>

// The root directory of a process, or with pid 0, ours.
int process_root_open(int32_t pid);

// A directory or a regular file under a root. Links are resolved inside that root.
int process_directory_open(int root, const char *path);
int process_file_open(int root, const char *path);

// A regular file in `directory` that `uid` owns, and that is no link, symbolic or hard.
int process_owned_file_open(int directory, const char *name, uint32_t uid);

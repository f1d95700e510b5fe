// Follows a perf map: lines of "START SIZE name" that a JIT compiler appends to a file.
//
// Names stay in the file. What is kept in memory is one span for each run of lines that describe
// neighbouring code, so millions of lines take a few megabytes.
#pragma once

#include "client/symbols/answer.h"
#include "client/symbols/code_history.h"

#define PERF_MAP_SIZE_MAX ((uint64_t)1 << 30) // what lies beyond is not read

struct perf_map {
	int fd;
	struct code_history history;
	uint64_t read_size;
	bool in_overlong_line;
	uint64_t fingerprint; // of what has been read, to notice when the file is written anew
};

// Takes `fd` over.
void perf_map_init(struct perf_map *map, int fd);
void perf_map_deinit(struct perf_map *map);

// Reads the new lines within `file_size`, which count from `time`. A last line without its newline
// may be half written, and is read only if `is_complete`. Returns whether anything changed.
bool perf_map_read(struct perf_map *map, uint64_t file_size, int64_t time, bool is_complete);

// Returns whether it named the address. `until_ret` is as for code_history_find().
bool perf_map_lookup(const struct perf_map *map, uint64_t address, int64_t time,
		     struct answer *answer, int64_t *until_ret);

// An executable mapping, as perf or /proc/PID/maps reports it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapping {
	uint64_t start, end, file_offset;
	uint64_t inode; // 0 for anonymous memory
	uint64_t generation; // 0 if unknown
	uint32_t device; // the kernel's own form: major << 20 | minor
	int64_t time; // at which it existed
	bool is_new; // it was made at that time
	char path[];
};

// Copies `facts`, and tidies `path` into the copy. Returns NULL when out of memory.
struct mapping *mapping_create(const struct mapping *facts, const char *path, size_t path_length);

// Parses a line of a maps file, in place. Returns NULL unless it is executable user memory.
struct mapping *mapping_parse(char *line, int64_t time);

static inline uint32_t kernel_device(uint32_t major, uint32_t minor)
{
	return major << 20 | minor;
}

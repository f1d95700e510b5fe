// An open ELF file, and what tells its contents from those of any other.
#pragma once

#include "kernel-bridge/linux/errand.h"
#include "kernel-bridge/linux/files.h"

struct cached_file {
	struct image_file public;
	int fd; // -1 for the kernel
	struct statx status; // when it was opened
	uint32_t holders;
	int64_t released_at;

	struct unwind_rules *rules;
	struct errand *loading_rules;
	bool has_no_rules;
	int64_t rules_used_at;
};

static inline struct cached_file *cached_file_of(const struct image_file *file)
{
	return CONTAINER_OF(file, struct cached_file, public);
}

// Takes `fd`, and reads from it, which can block. Returns NULL when out of memory.
struct cached_file *cached_file_create(int fd);
void cached_file_destroy(struct cached_file *file); // Accepts NULL.

// Whether it still holds what it did when it was opened. This never asks a file server.
bool cached_file_is_unchanged(const struct cached_file *file);
// Also true after a chmod or a new link, where the build id shows that. It reads, which can block.
bool cached_file_holds_same_code(const struct cached_file *file);
// Equal for files that cached_file_is_same().
uint64_t cached_file_hash(const struct cached_file *file);
bool cached_file_is_same(const struct cached_file *a, const struct cached_file *b);

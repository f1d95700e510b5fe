// Turns a thread's registers and a copy of its stack into call frames.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel-bridge/linux/unwind/stack_copy.h"
#include "protocol/profilerd_records.h"

// How to leave the frames of one ELF file. After unwind_rules_load() it belongs to the thread that
// unwinds, and never touches the file again.
struct unwind_rules;

// Reads the file, which can block. Returns NULL if it is not ELF, or when out of memory.
struct unwind_rules *unwind_rules_load(int fd);
void unwind_rules_destroy(struct unwind_rules *rules); // Accepts NULL.
size_t unwind_rules_memory(const struct unwind_rules *rules); // in bytes, caches included

enum unwind_code_kind {
	UNWIND_UNMAPPED, // not executable
	UNWIND_FILE, // has `rules`
	UNWIND_GENERATED, // executable memory without an ELF file
	UNWIND_UNREADABLE, // a file that could not be read
	UNWIND_PENDING, // a file whose rules are still loading
};

// One executable mapping.
struct unwind_code {
	enum unwind_code_kind kind;
	uint64_t start, end;
	uint64_t file_offset; // of `start`
	struct unwind_rules *rules;
};

struct unwind_request {
	const struct stack_copy *stack; // its pages follow it in memory
	void (*find_code)(void *context, uint64_t address, struct unwind_code *code_ret);
	void *context;
	uint64_t *frames; // filled leaf first, by the rule given at struct profilerd_sample_detail
	size_t max_frames;
};

struct unwind_result {
	size_t frame_count;
	enum profilerd_stack_end end;
	bool pending; // stopped at UNWIND_PENDING: trying again later can get further
};

struct unwind_result unwind_stack(const struct unwind_request *request);

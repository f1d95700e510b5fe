// Functions, inlined frames, source files and lines of a Go program, stripped or not.
#pragma once

#include "base/elf_file.h"
#include "base/go_table.h"
#include "client/symbols/answer.h"

// A zeroed one is empty.
struct go_frames {
	struct go_table table;
	struct bytes function_data;
};

void go_frames_load(struct go_frames *frames, struct elf_file *file);
void go_frames_deinit(struct go_frames *frames);

// Returns whether `address` is in a Go function, whose frames it has then added.
bool go_frames_lookup(const struct go_frames *frames, uint64_t address, struct answer *answer);

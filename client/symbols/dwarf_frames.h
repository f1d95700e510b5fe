// Inlined frames, source files and lines, from DWARF.
#pragma once

#include "base/elf_file.h"
#include "client/symbols/answer.h"

struct dwarf_frames;

// `supplement` is the file that dwz moved shared entries to, or NULL. Neither file is needed
// afterwards. Returns NULL if there is no DWARF to be had.
struct dwarf_frames *dwarf_frames_create(struct elf_file *file, struct elf_file *supplement);
void dwarf_frames_destroy(struct dwarf_frames *frames); // Accepts NULL.

// Adds the frames at `address`, if it knows any, and sets the start if it knows the function.
void dwarf_frames_lookup(struct dwarf_frames *frames, uint64_t address, struct answer *answer);

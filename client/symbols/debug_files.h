// Finds the files that hold what was stripped from a program. A file is taken only if its build id
// matches, or for a program without one, the checksum in .gnu_debuglink.
#pragma once

#include "base/elf_file.h"
#include "client/symbols/elf_program.h"

struct debug_request {
	struct elf_file *program; // or NULL
	struct build_id build_id;
	const char *path; // of the program
	int32_t pid; // whose root to search besides ours; or 0
};

// Zeroed, it holds nothing.
struct debug_match {
	struct elf_file *file; // has DWARF, or failing that, symbols; or NULL
	struct elf_file *supplement; // what dwz took out of the file or the program; or NULL
};

// A program that has DWARF of its own gets only a supplement.
struct debug_match debug_files_find(struct debug_files *files, const struct debug_request *request);
void debug_match_deinit(struct debug_match *match);

// MiniDebugInfo: the symbols of a stripped program, as a compressed ELF file in .gnu_debugdata.
#pragma once

#include "base/elf_file.h"

// Returns NULL if the program has none.
struct elf_file *mini_debug_info_open(struct elf_file *program);

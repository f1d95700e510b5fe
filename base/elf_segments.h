// A program runs without section headers, and loses them to sstrip or when it is cut short.
#pragma once

#include "base/elf_file.h"

// Replaces the file's sections with those that its program headers lead to: the dynamic symbols,
// their names and .eh_frame.
void elf_segments_find_sections(struct elf_file *file, Elf *elf);

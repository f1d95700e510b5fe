// Hands libdw the DWARF of a file as a small ELF image in memory, with only the sections that names
// and lines need.
//
// Given the file itself, libdw would inflate every section, without a limit and several times more
// slowly, could not read zstd, and would open whatever path the file names as its supplement.
#pragma once

#include <elfutils/libdw.h>

#include "base/elf_file.h"

// A zeroed image is empty.
struct dwarf_image {
	Dwarf *dwarf; // NULL if the file has nothing readable
	Elf *elf;
	struct bytes memory;
};

void dwarf_image_load(struct dwarf_image *image, struct elf_file *file);
void dwarf_image_deinit(struct dwarf_image *image);

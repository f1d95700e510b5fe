// Where functions begin and end, according to their unwind rules, which stripping leaves in place.
#pragma once

#include "client/symbols/elf_file.h"
#include "client/symbols/range_table.h"

// Adds a range for each function in the file's .eh_frame and .debug_frame.
void frame_bounds_load(struct range_table *bounds, struct elf_file *file);

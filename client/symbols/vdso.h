// The vDSO comes stripped, and its compiler often leaves an exported function as one jump to a body
// that has no symbol. All the time is spent in that body.
#pragma once

#include "base/elf_file.h"
#include "base/range_table.h"

// Adds each such body to `functions`, under the name of the function that jumps to it.
void vdso_name_bodies(struct elf_file *file, struct range_table *functions,
		      struct range_table *bounds);

// Names the stubs through which a file calls functions of other files.
//
// Each linker lays its stubs out differently, and none need be in the order of its relocations. So
// this decodes which slot of the global offset table a stub jumps through, and finds what fills it.
#pragma once

#include "client/symbols/symbol_table.h"

// A zeroed plt is empty.
struct plt {
	struct range_table stubs; // named for their targets; NULL where that is unknown
	struct bytes names;
};

// `symbols` names the targets that the file chooses for itself at load time, and outlives the plt.
void plt_load(struct plt *plt, struct elf_file *file, struct symbol_table *symbols);
void plt_deinit(struct plt *plt);

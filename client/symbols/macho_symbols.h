// The names in one Mach-O image. A symbol has no size: it ends where the next symbol or function
// begins, or with its section.
#pragma once

#include "base/range_table.h"
#include "client/symbols/answer.h"
#include "client/symbols/macho_image.h"

// Names are read one at a time, since a cache's images share one very large table of them.
// Zeroed, it has none.
struct macho_symbols {
	int fd; // borrowed
	uint64_t strings_offset;
	uint32_t strings_size;
	struct range_table functions, variables; // A value is the place of the name, or 0.
};

// The image's tables lie at their offsets plus `shift` in `fd`. Addresses count from `origin`.
void macho_symbols_load(struct macho_symbols *symbols, const struct macho_image *image, int fd,
			uint64_t shift, uint64_t origin);
void macho_symbols_deinit(struct macho_symbols *symbols);

// Each fills an answer that has just begun, as far as it can.
void macho_symbols_lookup(struct macho_symbols *symbols, uint64_t address, struct answer *answer);
void macho_symbols_variable(struct macho_symbols *symbols, uint64_t address, struct answer *answer);

// Turns the names that linkers know into the ones that programmers know.
#pragma once

#include "base/range_table.h"

// The value of a range that is a symbol: which of several names for one address to show.
enum name_rank {
	NAME_MARKER, // of where a section begins or ends
	NAME_LOCAL,
	NAME_OLD_VERSION, // exported only for programs that were linked long ago
	NAME_EXPORTED,
	NAME_PREFERRED,
};

// Gives the best known name among `symbol` and the aliases before it that also hold `address`:
// malloc, not __GI___libc_malloc.
const char *name_choose_alias(const struct range_table *table, const struct range *symbol,
			      uint64_t address);

// Demangles, and drops a symbol's version and what the compiler appends to its copies of a function
// (".cold", ".isra.0"). Returns a string for the caller to free, or NULL when out of memory.
char *name_for_display(const char *linker_name);

// Names addresses in the kernel, its modules and BPF programs.
#pragma once

#include "client/symbols/symbols.h"

struct kernel_symbols;

struct kernel_symbols *kernel_symbols_create(struct symbolizer *symbolizer); // NULL: out of memory
void kernel_symbols_destroy(struct kernel_symbols *kernel); // Accepts NULL.

// Maps a copy of /proc/kallsyms, which must not shrink, in place of the previous one. The caller
// keeps `fd`. Returns 0 or a negative errno.
int kernel_symbols_load(struct kernel_symbols *kernel, int fd);

// Adds code that the kernel gained at `time`. Returns 0 or -ENOMEM.
int kernel_symbols_add(struct kernel_symbols *kernel, uint64_t address, uint64_t size, int64_t time,
		       const char *name);

// Gives what was at `address` at `time`. Never returns NULL. An address without a name may be in
// a module loaded since the list was read: load a fresh one, at most once a second, and ask again.
const struct symbol *kernel_symbols_lookup(struct kernel_symbols *kernel, uint64_t address,
					   int64_t time);

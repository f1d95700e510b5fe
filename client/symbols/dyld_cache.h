// The dyld shared cache: all of macOS's own libraries, linked into one range of addresses and
// stored in a main file and its subcaches. Addresses here count from the start of that range.
#pragma once

#include "client/symbols/macho_symbols.h"

struct dyld_cache;

// Returns false unless the file is a cache or a subcache.
bool dyld_cache_read_uuid(int fd, uint8_t uuid_ret[MACHO_UUID_SIZE]);

// Takes `fd` over. The subcaches are looked for beside `path`. Returns NULL on failure.
struct dyld_cache *dyld_cache_open(int fd, const char *path);
void dyld_cache_close(struct dyld_cache *cache); // Accepts NULL.

// Gives the symbols of the library whose code holds the address, or NULL. The cache owns them.
struct macho_symbols *dyld_cache_symbols(struct dyld_cache *cache, uint64_t address);

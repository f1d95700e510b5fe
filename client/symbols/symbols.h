// Names addresses in programs and libraries: function, inlined frames, source file and line.
// kernel_symbols.h and jit_symbols.h do the same for code that has no file.
//
// A symbolizer and all that is made from it belong to one thread. Nothing is read until a lookup
// needs it, and a damaged file costs only its own names: lookups do not fail.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SYMBOL_NAME_MAX 65536 // bytes; longer names are cut
#define SYMBOL_FRAMES_MAX 64

// Strings are valid UTF-8, but can hold control characters.
struct symbol_frame {
	const char *function; // demangled; NULL when it has no name
	const char *source_file; // NULL when unknown
	uint32_t line; // 0 when unknown; in a frame that has another inlined, the line of the call
};

// What lies at one address. It lasts until the next lookup through the same symbolizer.
struct symbol {
	// Where the function begins, or the address itself when nothing says. A function without a
	// name is shown as "file+0xSTART".
	uint64_t start;
	// Innermost first: the inlined functions, then the one that holds them. Only that last one
	// can lack a name. There is always at least one.
	size_t frame_count;
	struct symbol_frame frames[SYMBOL_FRAMES_MAX];
	const char *module; // for the kernel, "ext4" or "bpf"; otherwise NULL
};

static inline bool symbol_is_named(const struct symbol *symbol)
{
	return symbol->frames[symbol->frame_count - 1].function;
}

struct symbolizer_options {
	// Searched before the system's, at any depth, for files with the right build id.
	const char *const *debug_dirs;
	size_t debug_dir_count;
	// Whether to ask the servers in $DEBUGINFOD_URLS. Lookups then wait for the network.
	bool debuginfod;
};

struct symbolizer;

// `options` can be NULL; its strings outlive the symbolizer. Returns NULL when out of memory.
struct symbolizer *symbolizer_create(const struct symbolizer_options *options);
void symbolizer_destroy(struct symbolizer *symbolizer); // After its files. Accepts NULL.

// What is known of a mapped file. Either the descriptor or the build id is enough.
struct symbol_file_origin {
	int fd; // or -1; symbol_file_open() takes it over, also when it fails
	const char *path; // as the process sees it, or a name such as "[vdso]"
	const uint8_t *build_id;
	size_t build_id_size;
	int32_t pid; // a process that maps it, whose root may hold its debug file; or 0
};

struct symbol_file;

// Returns NULL when out of memory. A file that cannot be read opens too, and names nothing.
struct symbol_file *symbol_file_open(struct symbolizer *symbolizer,
				     const struct symbol_file_origin *origin);
void symbol_file_close(struct symbol_file *file); // Accepts NULL.

// Turns an offset in the file (address - mapping's start + mapping's file offset) into a file
// address: the one that addr2line takes, and the one to store, since a debug file has no offsets.
// Gives the offset itself when the file cannot be read, and for Mach-O.
uint64_t symbol_file_address(struct symbol_file *file, uint64_t offset);

// For a return address, pass it less 1. Never returns NULL.
const struct symbol *symbol_file_lookup(struct symbol_file *file, uint64_t file_address);

// Names the global variable at a file address, as "lock" or "pool+0x28", or returns NULL. Data has
// no image of its own: add its distance from an image's start to that start's file address.
// The name lasts as a symbol does.
const char *symbol_file_variable(struct symbol_file *file, uint64_t file_address);

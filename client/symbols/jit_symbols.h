// Names the code that one process generates, from its perf map (/tmp/perf-PID.map) and its jitdump
// files. Code gets replaced, so a name depends on the time of the sample.
#pragma once

#include "client/symbols/symbols.h"

// How often to call jit_symbols_poll(). A perf map has no times, so a line counts from when it
// was seen.
#define JIT_POLL_INTERVAL_MS 50

struct jit_process {
	int32_t pid;
	int32_t inner_pid; // in its own pid namespace
	uint32_t uid;
	int64_t start_time; // a map last written before this is an earlier process's
};

struct jit_symbols;

// Call this as soon as the process has executable memory without a file: its /tmp is held from
// here on, and can be read after it has exited. Returns NULL when out of memory.
struct jit_symbols *jit_symbols_create(struct symbolizer *symbolizer,
				       const struct jit_process *process);
void jit_symbols_destroy(struct jit_symbols *jit); // Accepts NULL.

// Whether an image's path is that of a jitdump file. Pass such a path to jit_symbols_add_dump(),
// which opens it by the same rules as a perf map.
bool jit_is_dump_path(const char *path);
void jit_symbols_add_dump(struct jit_symbols *jit, const char *path);

// Reads what the files have gained. Returns whether there was anything.
bool jit_symbols_poll(struct jit_symbols *jit);

// The same, for when the process has exited or the recording ends. Afterwards look up again what
// had no name: a JVM writes its map only at exit, or when asked.
bool jit_symbols_poll_last(struct jit_symbols *jit);

// Gives the function that was at `address` at `time`. Never returns NULL. Poll at least once after
// `time` first. `until_ret` can be NULL; it gets the time at which other code took the address,
// or INT64_MAX, which holds until a poll returns true.
const struct symbol *jit_symbols_lookup(struct jit_symbols *jit, uint64_t address, int64_t time,
					int64_t *until_ret);

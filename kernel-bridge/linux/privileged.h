// All that the engine may ask of the root monitor. Each request is one fixed-size message, and is
// answered with a descriptor.
#pragma once

#include <limits.h>
#include <stdint.h>

#include "kernel-bridge/bridge.h"

enum privileged_operation {
	OPEN_SAMPLER, // a disabled CPU timer on `cpu`, with `period_ns`
	OPEN_MAPPING_EVENTS, // perf's records of mappings, execs and kernel symbols on `cpu`
	OPEN_MAPS, // /proc/`tid`/maps
	OPEN_MAPPED_FILE, // the ELF file or 32-bit vDSO behind `mapping`; -ENOEXEC if it is another
			  // kind
	REOPEN_FILE, // the engine's ELF file `fd` afresh, with the rights of `user`
	OPEN_KERNEL_SYMBOLS, // a sealed copy of /proc/kallsyms
};

// The size of the ring of mapping events: what the kernel lets any user lock on each CPU.
#define MAPPING_RING_SIZE (512 * 1024)

struct mapped_file {
	int32_t parent; // a process that likely has the same root, and lives longer
	uint32_t device; // the kernel's own form: major << 20 | minor
	uint64_t start, end;
	uint64_t inode, generation; // the second is 0 if unknown
	int64_t wall_time; // when it was seen mapped
	char path[PATH_MAX];
};

struct privileged_request {
	uint32_t operation;
	int32_t cpu, tid, fd;
	uint64_t period_ns;
	struct bridge_user user;
	struct mapped_file mapping;
};

// Returns a descriptor or a negative errno. Any thread may call it; it waits for the answer.
int privileged_open(int monitor_socket, const struct privileged_request *request);

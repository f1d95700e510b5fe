// What the capture must know about the running kernel.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "kernel-bridge/linux/bpf/records.h"

// Zero where the kernel's BTF does not say.
struct kernel_types {
	struct per_cpu_offsets per_cpu_offsets;
	bool is_recent; // as in kernel.bpf.h
};

struct kernel_types kernel_read_types(void);

struct address_range {
	uint64_t start, end;
};

// The functions through which every thread goes to sleep. Empty if the kernel hides addresses.
struct address_range kernel_scheduler_text(void);

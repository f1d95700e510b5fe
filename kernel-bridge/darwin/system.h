// All that the back end asks of macOS. system_darwin.c makes the calls, and tests supply a fake.
// Functions give a negative errno on failure. Those about other processes need root.
#pragma once

#include "kernel-bridge/darwin/findings.h"

struct kd_system {
	// sysctl() without a new value: kdebug's inputs travel in `data` and `size` too.
	int (*sysctl)(const int *name, unsigned length, void *data, size_t *size);
	// sysctlbyname(), with only the old value or only the new one.
	int (*get)(const char *name, void *value, size_t size);
	int (*set)(const char *name, const void *value, size_t size);

	uint64_t (*ticks)(void);
	struct kd_timebase (*timebase)(void);

	// Lists return how many entries they stored.
	int (*list_pids)(int32_t *pids, size_t room);
	int (*list_threads)(int32_t pid, uint64_t *tids, size_t room);
	int (*list_disks)(struct kd_device *disks, size_t room);

	// Without `with_counters`, what only a snapshot needs may be left out.
	int (*describe_process)(int32_t pid, bool with_counters, struct kd_process *process_ret);
	int (*describe_thread)(int32_t pid, uint64_t tid, struct kd_thread *thread_ret);
	// Finds the first mapping of a file that ends above `address`. Returns 1 if it is
	// executable.
	int (*find_region)(int32_t pid, uint64_t address, struct kd_region *region_ret);
	int (*find_shared_cache)(struct kd_region *region_ret);
};

// Parts of the names for sysctl().
enum {
	KD_CTL_KERN = 1,
	KD_KERN_KDEBUG = 24,
	KD_KERN_PROCARGS2 = 49,
};

enum kd_operation {
	KD_SET_FLAGS = 1,
	KD_ENABLE = 3,
	KD_SET_BUFFER_SIZE = 4,
	KD_SET_UP = 6,
	KD_REMOVE = 7,
	KD_READ = 10, // The size is in bytes going in, and in records coming out.
	KD_SET_TYPE_FILTER = 22,
};

#define KD_TYPE_FILTER_SIZE 8192
#define KD_WITHOUT_COPROCESSORS 0x400

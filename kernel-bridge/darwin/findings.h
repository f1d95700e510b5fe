// What is found by asking the system, as opposed to what its trace reports. Values are Mach's own.
// The structs hold no pointers, since they pass from the monitor to the engine.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel-bridge/darwin/kdebug.h"

#define KD_NAME_SIZE 32 // A name that fills it has no NUL.
#define KD_SHORT_NAME_LENGTH 15 // The kernel keeps a shorter name too, and either can turn up.
#define KD_PATH_SIZE 1024
#define KD_ARGS_SIZE (32 * KIB)

// A survey is SURVEY_BEGUN, each process followed by its threads, and SURVEY_ENDED. Snapshots have
// the same order. A process's regions are followed by REGIONS_ENDED.
enum kd_finding_type {
	KD_FOUND_SURVEY_BEGUN,
	KD_FOUND_SURVEY_ENDED,
	KD_FOUND_PROCESS,
	KD_FOUND_THREAD,
	KD_FOUND_PROGRAM, // a process, ahead of the record of its exec
	KD_FOUND_REGION,
	KD_FOUND_REGIONS_ENDED, // a region with only its pid
	KD_FOUND_SHARED_CACHE, // a region: where the monitor has the cache, and so nearly everyone
	KD_FOUND_DEVICE,
	KD_FOUND_PROCESS_SNAPSHOT,
	KD_FOUND_THREAD_SNAPSHOT,
	KD_FINDING_TYPES,
};

struct kd_process {
	int32_t pid, parent;
	uint32_t uid, gid;
	int64_t start_time;
	uint64_t terminated_user_ticks, terminated_system_ticks;
	uint64_t pageins, resident_bytes;
	uint32_t flags; // KD_TASK_*
	int32_t suspend_count; // or -1
	char name[KD_NAME_SIZE];
};

// The flags of kperf's task snapshot.
enum {
	KD_TASK_BACKGROUND = 0x001,
	KD_TASK_FOREGROUND = 0x002,
	KD_TASK_BOOSTED = 0x004,
	KD_TASK_DIRTY = 0x008,
	KD_TASK_WORKQUEUE_KNOWN = 0x010,
	KD_TASK_WORKQUEUE_AT_TOTAL_LIMIT = 0x020,
	KD_TASK_WORKQUEUE_AT_CONSTRAINED_LIMIT = 0x040,
	KD_TASK_DIRTY_TRACKED = 0x080,
	KD_TASK_MAY_EXIT_WHEN_IDLE = 0x100,
};

struct kd_thread {
	uint64_t tid;
	uint64_t user_ns, system_ns;
	int32_t pid;
	int32_t run_state; // as enum profilerd_run_state, without RUNNABLE
	int32_t policy; // KD_POLICY_*
	int32_t flags, cpu_usage;
	int32_t priority, base_priority, max_priority;
	char name[KD_NAME_SIZE];
};

enum {
	KD_POLICY_ROUND_ROBIN = 2,
	KD_POLICY_FIFO = 4,
	KD_THREAD_IS_IDLE = 0x2,
};

// Executable memory that a file backs.
struct kd_region {
	int32_t pid;
	uint32_t device;
	uint64_t start, size; // the size is 0 where it is unknown
	uint64_t file_offset, inode;
	uint8_t uuid[KD_UUID_SIZE]; // or zeros
	char path[KD_PATH_SIZE];
};

struct kd_device {
	uint32_t number; // a dev_t
	uint32_t block_size;
	char name[KD_NAME_SIZE];
};

// The bytes that a finding has before its arguments, if it is a process, or else in all.
static inline size_t kd_finding_size(enum kd_finding_type type)
{
	switch (type) {
	case KD_FOUND_PROCESS:
	case KD_FOUND_PROGRAM:
	case KD_FOUND_PROCESS_SNAPSHOT:
		return sizeof(struct kd_process);
	case KD_FOUND_THREAD:
	case KD_FOUND_THREAD_SNAPSHOT:
		return sizeof(struct kd_thread);
	case KD_FOUND_REGION:
	case KD_FOUND_REGIONS_ENDED:
	case KD_FOUND_SHARED_CACHE:
		return sizeof(struct kd_region);
	case KD_FOUND_DEVICE:
		return sizeof(struct kd_device);
	default:
		return 0;
	}
}

// A process is followed by its arguments: one string of at most KD_ARGS_SIZE bytes, with its NUL.
static inline const char *kd_process_args(const struct kd_process *process)
{
	return (const char *)(process + 1);
}

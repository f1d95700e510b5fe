// The records of XNU's kernel trace. The public SDK declares none of this.
#pragma once

#include <stdint.h>

#include "base/macros.h"

struct kd_record {
	uint64_t ticks;
	uint64_t args[4];
	uint64_t tid; // the kernel sets it, also in a record that a process wrote
	uint32_t id;
	uint32_t cpu; // coprocessors come after the real ones
	uint64_t unused;
};

_Static_assert(sizeof(struct kd_record) == 64, "kd_buf has 64 bytes");

// The low two bits of an id.
enum {
	KD_START = 1,
	KD_END = 2,
};

#define KD_EVENT(id) ((id) & ~3U)
#define KD_SUBCLASS(id) ((id) >> 16)
#define KD_CODE(id) (((id)&0xffff) >> 2)

// Any process can write records of every class but 7.
enum kd_subclass {
	KD_INTERRUPTS = 0x0105,
	KD_MACH_TRAPS = 0x010c,
	KD_SCHEDULING = 0x0140,
	KD_DISK = 0x0302,
	KD_PROCESSES = 0x0401,
	KD_SYSTEM_CALLS = 0x040c,
	KD_TRACE_DATA = 0x0700,
	KD_TRACE_STRINGS = 0x0701,
	KD_TRACE_INFO = 0x0702,
	KD_IMAGES = 0x1f05,
	KD_SAMPLES = 0x2500,
	KD_SAMPLED_THREADS = 0x2501,
	KD_SAMPLED_STACKS = 0x2502,
	KD_SAMPLED_TASKS = 0x2508,
	KD_SAMPLED_WAITS = 0x2509,
};

// The comments give the arguments.
enum kd_event {
	KD_INTERRUPT = 0x01050000,

	// The first two are written by the outgoing thread, the dispatch by the incoming one.
	KD_SWITCH = 0x01400000, // reason, next tid, old priority, new priority
	KD_HANDOFF = 0x01400008, // the same
	KD_DISPATCH = 0x01400080, // outgoing tid, reason, its state
	KD_MADE_RUNNABLE = 0x01400018, // tid, priority
	KD_IDLE = 0x01400024,
	KD_WAIT = 0x01400040, // the address of an event

	KD_PROCESS_EXIT = 0x04010004, // pid, wait status

	KD_NEW_THREAD = 0x07000004, // tid, pid, whether it is made for an exec
	KD_EXEC = 0x07000008, // pid
	KD_THREAD_GONE = 0x0700000c, // tid
	KD_STRING = 0x07010000, // first: id of its user, its own id, 16 bytes; then 32 bytes each
	KD_NEW_THREAD_NAME = 0x07010004, // of the process
	KD_EXEC_NAME = 0x07010008,
	KD_THREAD_NAME = 0x07010010,
	KD_EVENTS_LOST = 0x07020008,

	// UUID in two, address, file system. The next id follows, with inode and the path's string.
	KD_IMAGE_MAPPED = 0x1f050000,
	KD_IMAGE_FILE = 0x1f050004,
	KD_IMAGE_UNMAPPED = 0x1f050014,
	KD_SHARED_CACHE = 0x1f050028,

	KD_SAMPLE = 0x25000000, // start: samplers, action, -, flags; end: -, whether idle
	KD_THREAD_INFO = 0x25010004, // pid, tid, dispatch queue's slot, run mode
	KD_SWITCHED_TO = 0x25010014, // tid, pid
	KD_THREAD_HOLDS = 0x25010024, // flags | suspend count << 8
	KD_THREAD_TIMES = 0x2501004c, // user, system, base priority << 48 | priority << 32
	KD_KERNEL_FRAMES = 0x2502000c,
	KD_USER_FRAMES = 0x25020010,
	KD_KERNEL_STACK = 0x25020014, // flags, frame count
	KD_USER_STACK = 0x25020018,
	KD_TASK_VALUES = 0x25080004, // flags, suspend count << 32 | page-ins, user, system
	KD_WAIT_SAMPLE = 0x25090004, // precedes the sample of a thread that has waited
};

// A thread's state in a dispatch.
enum {
	KD_STATE_WAIT = 0x01,
	KD_STATE_RUN = 0x04,
	KD_STATE_UNINTERRUPTIBLE = 0x08,
	KD_STATE_TERMINATING = 0x10,
	KD_STATE_IDLE = 0x80,
};

enum {
	KD_RUN_MODE_ON_CPU = 0x01,
	KD_RUN_MODE_RUNNABLE = 0x02,
	KD_RUN_MODE_UNINTERRUPTIBLE = 0x08,
	KD_RUN_MODE_SUSPENDED = 0x10,
	KD_RUN_MODE_IDLE = 0x40,
};

// Flags of a sample.
enum {
	KD_SAMPLE_PENDS_USER_STACK = 0x01, // it comes when the thread returns to user mode
	KD_SAMPLE_NOT_IN_INTERRUPT = 0x10, // an event caused the sample, not a timer
};

enum {
	KD_SAMPLER_THREAD_INFO = 0x001,
	KD_SAMPLER_THREAD_HOLDS = 0x002,
	KD_SAMPLER_KERNEL_STACK = 0x004,
	KD_SAMPLER_USER_STACK = 0x008,
	KD_SAMPLER_TASK_VALUES = 0x400,
};

// Flags of a stack.
enum {
	KD_STACK_VALID = 0x01,
	KD_STACK_TRUNCATED = 0x10,
};

// Bits of a disk record's code.
enum {
	KD_DISK_DONE = 0x01,
	KD_DISK_READ = 0x02,
	KD_DISK_ASYNC = 0x04,
	KD_DISK_METADATA = 0x08,
	KD_DISK_PAGING = 0x10,
};

// kperf's limits. Each includes a last frame that is no caller.
#define KD_MAX_USER_FRAMES 256
#define KD_MAX_KERNEL_FRAMES 128

#define KD_MAX_CPUS 256
#define KD_MAX_PID 99999
#define KD_UUID_SIZE 16

// Nanoseconds are ticks * numerator / denominator.
struct kd_timebase {
	uint32_t numerator, denominator;
};

// Leaves room for sums, whatever a file claims.
#define KD_MAX_TIME (INT64_MAX / 4)

static inline int64_t kd_ticks_to_ns(struct kd_timebase timebase, uint64_t ticks)
{
	uint64_t product;
	if (LIKELY(!__builtin_mul_overflow(ticks, timebase.numerator, &product)))
		return (int64_t)MIN(product / timebase.denominator, KD_MAX_TIME);
	unsigned __int128 ns = (unsigned __int128)ticks * timebase.numerator / timebase.denominator;
	return (int64_t)MIN(ns, KD_MAX_TIME);
}

// Decoded events. They come in batches, in time order, and refer to the rows of a model.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol/profilerd_records.h"

enum event_kind {
	// `thread` is in `state` from now on, whatever was known before. It is every thread's first
	// event: at its creation (SUSPENDED, until a wake-up), or at the start of the stream or
	// range. It can come again. `cpu` counts only when RUNNING.
	EVENT_THREAD_STATE,
	EVENT_THREAD_END,
	EVENT_EXEC, // `thread` goes on in `team`
	// `thread` takes `cpu` from switched.previous, which is left in `state`: READY if it was
	// preempted, else WAITING, SUSPENDED or EXITING.
	EVENT_SWITCH,
	EVENT_WAKEUP, // `thread` becomes runnable: its wait ends, or it is new
	EVENT_BLOCKED_STACK, // sample.stack is where `thread` is blocked now
	EVENT_LOSS,
	EVENT_SAMPLE,
	// `thread` is the submitter. A request under way when a range starts begins at that start.
	EVENT_IO_BEGIN,
	EVENT_IO_END,
	EVENT_THREAD_SNAPSHOT,
	EVENT_TASK_SNAPSHOT, // `thread` is 0
	EVENT_KIND_COUNT,
};

// Sets of kinds, as they are stored and asked for.
enum {
	EVENTS_SCHEDULING = 0x1, // EVENT_THREAD_STATE to EVENT_LOSS
	EVENTS_SAMPLES = 0x2,
	EVENTS_IO = 0x4,
	EVENTS_SNAPSHOTS = 0x8,
	EVENTS_ALL = 0xf,
};

// The `state` of a thread in a capture without scheduling events. The others are B_THREAD_*.
#define THREAD_STATE_UNKNOWN 0

// An EVENT_IO_END has all of it, so most readers need no EVENT_IO_BEGIN.
struct io_request {
	uint64_t key; // the same in both its events; unique among the requests under way
	int64_t submit_time;
	int64_t start_time; // when the device got it
	int64_t offset;
	uint64_t length;
	uint64_t transferred; // at the end
	int32_t status; // at the end; 0 for success
	uint32_t device;
	uint16_t operation; // enum profilerd_io_operation
	uint16_t flags; // PROFILERD_IO_*
};

// A flush or a discard moves no data.
static inline uint64_t io_request_bytes(const struct io_request *io)
{
	return io->operation <= PROFILERD_IO_WRITE ? io->length : 0;
}

static inline const char *io_operation_name(enum profilerd_io_operation operation)
{
	static const char *const names[] = { "read", "write", "flush", "discard" };
	return operation <= PROFILERD_IO_DISCARD ? names[operation] : "other";
}

struct event {
	int64_t time;
	uint32_t thread;
	uint16_t cpu;
	uint8_t kind; // enum event_kind
	uint8_t state;
	union {
		struct {
			int64_t since; // at or before `time`
			uint32_t wait_object, stack; // when WAITING; 0 if unknown
		} found; // EVENT_THREAD_STATE
		struct {
			uint32_t previous;
			uint32_t wait_object; // when WAITING; 0 if unknown
			uint8_t priority; // of `previous`, when READY
			bool supplied; // not reported by the kernel: the time is an upper bound
		} switched;
		struct {
			uint32_t waker; // 0 for an interrupt, and if unknown
			uint32_t stack; // of the wait that ends; 0 if unknown
			uint8_t priority;
			bool by_interrupt;
			bool stack_inferred; // from a like wait at the same call site
		} wakeup;
		struct {
			uint32_t stack;
			uint32_t weight; // in samples: 1, except in imported totals
		} sample;
		uint32_t team; // EVENT_EXEC
		uint32_t loss; // a row of the model's losses

		// These last as long as the batch. The ids and times inside snapshots are not used.
		const void *detail; // any of the three
		const struct io_request *io;
		const struct profilerd_thread_snapshot *thread_snapshot;
		struct {
			const struct profilerd_task_snapshot *snapshot;
			uint32_t team;
		} task;
	};
};

// Lasts until the next call on whatever gave it.
struct event_batch {
	const struct event *events;
	size_t count; // can be 0
	int64_t time; // no later batch has an earlier event
};

// Returns the one of EVENTS_* that holds `kind`.
static inline uint32_t event_set_of(enum event_kind kind)
{
	if (kind <= EVENT_LOSS)
		return EVENTS_SCHEDULING;
	if (kind == EVENT_SAMPLE)
		return EVENTS_SAMPLES;
	return kind <= EVENT_IO_END ? EVENTS_IO : EVENTS_SNAPSHOTS;
}

// The events in a ring: Haiku's system_profiler format of 2009, for a 64-bit little-endian host.
//
// An event is a 4-byte header and a payload padded with zeros to a multiple of 4. Events are
// aligned to 4 bytes only, so the structs are too, and every hole has a name.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Subscription flags.
enum {
	B_SYSTEM_PROFILER_TEAM_EVENTS = 0x01,
	B_SYSTEM_PROFILER_THREAD_EVENTS = 0x02,
	B_SYSTEM_PROFILER_IMAGE_EVENTS = 0x04,
	B_SYSTEM_PROFILER_SAMPLING_EVENTS = 0x08,
	B_SYSTEM_PROFILER_SCHEDULING_EVENTS = 0x10,
	B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS = 0x20,
	// These add the records of profilerd_records.h.
	PROFILERD_DETAIL_EVENTS = 0x100,
	PROFILERD_OFFCPU_EVENTS = 0x200,
	PROFILERD_SNAPSHOT_EVENTS = 0x400,
	PROFILERD_ALL_EVENTS = 0x73f,
};

enum {
	B_SYSTEM_PROFILER_USER_EVENT,
	B_SYSTEM_PROFILER_BUFFER_END,
	B_SYSTEM_PROFILER_TEAM_ADDED,
	B_SYSTEM_PROFILER_TEAM_REMOVED,
	B_SYSTEM_PROFILER_TEAM_EXEC,
	B_SYSTEM_PROFILER_THREAD_ADDED,
	B_SYSTEM_PROFILER_THREAD_REMOVED,
	B_SYSTEM_PROFILER_IMAGE_ADDED,
	B_SYSTEM_PROFILER_IMAGE_REMOVED,
	B_SYSTEM_PROFILER_SAMPLES,
	B_SYSTEM_PROFILER_THREAD_SCHEDULED,
	B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE,
	B_SYSTEM_PROFILER_THREAD_REMOVED_FROM_RUN_QUEUE,
	B_SYSTEM_PROFILER_WAIT_OBJECT_INFO,
	B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED,
	B_SYSTEM_PROFILER_IO_SCHEDULER_REMOVED,
	B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED,
	B_SYSTEM_PROFILER_IO_REQUEST_FINISHED,
	B_SYSTEM_PROFILER_IO_OPERATION_STARTED,
	B_SYSTEM_PROFILER_IO_OPERATION_FINISHED,
};

enum {
	B_THREAD_RUNNING = 1,
	B_THREAD_READY = 2,
	B_THREAD_SUSPENDED = 5,
	B_THREAD_WAITING = 6,
	B_THREAD_EXITING = 7,
};

enum {
	THREAD_BLOCK_TYPE_SEMAPHORE = 0,
	THREAD_BLOCK_TYPE_CONDITION_VARIABLE = 1,
	THREAD_BLOCK_TYPE_SNOOZE = 2,
	THREAD_BLOCK_TYPE_SIGNAL = 3,
	THREAD_BLOCK_TYPE_MUTEX = 4,
	THREAD_BLOCK_TYPE_RW_LOCK = 5,
	THREAD_BLOCK_TYPE_USER = 6,
	THREAD_BLOCK_TYPE_OTHER = 9999,
};

enum {
	B_APP_IMAGE = 1,
	B_LIBRARY_IMAGE = 2,
	B_ADD_ON_IMAGE = 3, // executable memory without a file: generated code
	B_SYSTEM_IMAGE = 4,
};

enum {
	B_IDLE_PRIORITY = 0,
	B_NORMAL_PRIORITY = 10,
};

#define B_OS_NAME_LENGTH 32
#define B_PATH_NAME_LENGTH 1024
#define B_IO_ERROR (INT32_MIN + 1)

// Team 0 is the kernel. Its threads are two stand-ins for each CPU, with ids below zero.
#define PROFILERD_KERNEL_TEAM 0
#define PROFILERD_IDLE_THREAD(cpu) (-2 * (int32_t)(cpu)-1)
#define PROFILERD_OUTSIDE_THREAD(cpu) (-2 * (int32_t)(cpu)-2)
#define PROFILERD_IS_IDLE_THREAD(thread) ((thread) < 0 && (thread) % 2 != 0)

typedef uint64_t profilerd_address __attribute__((aligned(4)));

#pragma pack(push, 4)

struct system_profiler_buffer_header {
	uint64_t start;
	uint64_t size;
};

struct system_profiler_event_header {
	uint8_t event;
	uint8_t cpu;
	uint16_t size; // of the payload that follows
};

struct system_profiler_team_added {
	int32_t team;
	uint16_t args_offset; // counted from name
	char name[1];
};

struct system_profiler_team_removed {
	int32_t team;
};

struct system_profiler_team_exec {
	int32_t team;
	char thread_name[B_OS_NAME_LENGTH];
	char args[1];
};

struct system_profiler_thread_added {
	int32_t team;
	int32_t thread;
	char name[B_OS_NAME_LENGTH];
};

struct system_profiler_thread_removed {
	int32_t team;
	int32_t thread;
};

struct system_profiler_image_info {
	int32_t id;
	int32_t type;
	int32_t sequence;
	int32_t init_order;
	uint64_t init_routine;
	uint64_t term_routine;
	int32_t device;
	uint32_t padding;
	int64_t node;
	char name[B_PATH_NAME_LENGTH];
	uint64_t text;
	uint64_t data;
	int32_t text_size;
	int32_t data_size;
	int32_t api_version;
	int32_t abi;
};

struct system_profiler_image_added {
	int32_t team;
	uint32_t padding;
	struct system_profiler_image_info info;
};

struct system_profiler_image_removed {
	int32_t team;
	int32_t image;
};

// One stack, leaf first: kernel frames, then user frames.
struct system_profiler_samples {
	int32_t thread;
	uint32_t padding;
	profilerd_address samples[];
};

struct system_profiler_thread_scheduled {
	int64_t time;
	int32_t thread;
	int32_t previous_thread;
	uint16_t previous_thread_state;
	uint16_t previous_thread_wait_object_type;
	uint32_t padding;
	uint64_t previous_thread_wait_object;
};

struct system_profiler_thread_enqueued_in_run_queue {
	int64_t time;
	int32_t thread;
	uint8_t priority;
	uint8_t padding[3];
};

struct system_profiler_thread_removed_from_run_queue {
	int64_t time;
	int32_t thread;
	uint32_t padding;
};

struct system_profiler_wait_object_info {
	uint32_t type;
	uint32_t padding;
	uint64_t object;
	uint64_t referenced_object;
	char name[8]; // runs on to the end of the payload
};

struct system_profiler_io_scheduler_added {
	int32_t scheduler;
	char name[1];
};

struct system_profiler_io_scheduler_removed {
	int32_t scheduler;
};

struct system_profiler_io_request_scheduled {
	int64_t time;
	int32_t scheduler;
	int32_t team;
	int32_t thread;
	uint32_t padding;
	uint64_t request;
	int64_t offset;
	uint64_t length;
	uint8_t write;
	uint8_t priority;
	uint8_t tail_padding[6];
};

struct system_profiler_io_request_finished {
	int64_t time;
	int32_t scheduler;
	uint32_t padding;
	uint64_t request;
	int32_t status;
	uint32_t status_padding;
	uint64_t transferred;
};

struct system_profiler_io_operation_started {
	int64_t time;
	int32_t scheduler;
	uint32_t padding;
	uint64_t request;
	uint64_t operation;
	int64_t offset;
	uint64_t length;
	uint8_t write;
	uint8_t tail_padding[7];
};

struct system_profiler_io_operation_finished {
	int64_t time;
	int32_t scheduler;
	uint32_t padding;
	uint64_t request;
	uint64_t operation;
	int32_t status;
	uint32_t status_padding;
	uint64_t transferred;
};

#pragma pack(pop)

// A run of events, in one piece or, where a ring wraps, in two.
struct profilerd_events {
	const uint8_t *next;
	size_t left;
	const uint8_t *wrapped;
	size_t wrapped_size;
};

// Returns the next event, or NULL after the last one that is whole.
static inline const struct system_profiler_event_header *
profilerd_events_next(struct profilerd_events *events)
{
	for (;;) {
		const struct system_profiler_event_header *event =
			(const struct system_profiler_event_header *)(const void *)events->next;
		if (events->left >= sizeof(*event) &&
		    event->event != B_SYSTEM_PROFILER_BUFFER_END) {
			size_t size = sizeof(*event) + event->size;
			if (size > events->left || size % 4 != 0)
				return NULL;
			events->next += size;
			events->left -= size;
			return event;
		}
		if (!events->wrapped_size)
			return NULL;
		events->next = events->wrapped;
		events->left = events->wrapped_size;
		events->wrapped_size = 0;
	}
}

static inline const void *profilerd_event_payload(const struct system_profiler_event_header *event)
{
	return event + 1;
}

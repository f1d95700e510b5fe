// What the parts of the reader of Haiku's files share.
#pragma once

#include "client/analysis/keyed.h"
#include "client/import/import.h"

// An event, copied so that it is aligned and its last string ends.
struct haiku_event {
	uint8_t type, cpu;
	size_t size;
	union {
		char bytes[UINT16_MAX + 2];
		int64_t time; // of those that have one
		struct system_profiler_team_added team_added;
		struct system_profiler_team_removed team_removed;
		struct system_profiler_team_exec team_exec;
		struct system_profiler_thread_added thread_added;
		struct system_profiler_thread_removed thread_removed;
		struct system_profiler_thread_scheduled scheduled;
		struct system_profiler_thread_enqueued_in_run_queue enqueued;
		struct system_profiler_wait_object_info object;
		struct system_profiler_io_scheduler_added device;
		struct system_profiler_io_request_scheduled request;
		struct system_profiler_io_request_finished finished;
		struct system_profiler_io_operation_started operation;
	};
};

#define HAIKU_STRING(event, type, member) ((event)->bytes + offsetof(struct type, member))

struct haiku_thread {
	uint64_t key; // its id in the file
	uint32_t row; // 0 once it has ended
	uint32_t wait_object;
	uint8_t state, priority;
	bool announced;
	bool enqueued; // while it ran, so it will not block
	bool removed; // It has yet to leave its CPU.
};

struct haiku_request {
	uint64_t key;
	uint32_t thread;
	enum {
		REQUEST_NONE,
		REQUEST_SCHEDULED,
		REQUEST_STARTED
	} stage;
	struct io_request io;
};

struct haiku_reader {
	struct import *import;
	struct model *model;
	int64_t time;
	uint32_t task_flags; // PROFILERD_TASK_PRESENT, until an event has had a time
	uint32_t idle_count;
	// Haiku gives each CPU's opening switch the number of the CPU that started the profiler.
	uint32_t misnumbered_switches, switches_seen;
	uint32_t running[UINT8_MAX + 1]; // rows, by CPU

	KEYED(struct haiku_thread) threads;
	KEYED(struct haiku_request) requests;
	struct id_map teams, objects, devices; // rows
};

// Adds a thread that was never announced. The result lasts until the next call.
struct haiku_thread *haiku_thread(struct haiku_reader *reader, int32_t id);
void haiku_end_thread(struct haiku_reader *reader, struct haiku_thread *thread);

// Takes an event of a team's or a thread's life.
void haiku_take_task(struct haiku_reader *reader, const struct haiku_event *event);

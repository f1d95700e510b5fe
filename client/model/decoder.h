// Turns the wire's events and records into a model's rows and events.
#pragma once

#include "base/macros.h"
#include "client/model/code_map.h"
#include "client/model/event_list.h"
#include "client/model/present.h"

struct live_team {
	uint32_t row;
	int32_t main_tid; // 0 until it has had a thread
	struct address_space space;
};

struct live_thread {
	uint32_t row;
	int32_t pid;
	uint64_t object_key; // of its latest wait, which the next is often for too
	uint32_t object;
	uint32_t blocked_stack;
	uint8_t priority;
	uint32_t stack_slots[PROFILERD_STACK_SLOTS];
};

// A wait object as the daemon described it. It gets a row when a thread waits for it.
struct live_object {
	struct wait_object description;
	uint32_t row;
	uint64_t described_at; // the decoder's count of descriptions then
	char strings[];
};

struct live_request {
	uint32_t thread;
	struct io_request io;
};

// What records have said about the event that follows them. That can be in the next batch.
struct preamble {
	uint32_t cpu; // or 0
	bool has_waker, supplied, stack_inferred;
	int32_t waker;
	uint32_t wait_stack;
	struct {
		int64_t start_time;
		int32_t parent, inner_pid;
		uint32_t uid, flags, cgroup;
	} team;
	struct profilerd_team_exit team_exit;
	struct profilerd_thread_detail thread;
	struct profilerd_thread_exit thread_exit;
	struct profilerd_image_detail image;
	struct profilerd_sample_detail sample;
	struct profilerd_io_detail io;
};

// The daemon describes a wait object again only once its lookup table has forgotten it. A table of
// this size holds no more than this many.
#define OBJECT_LOOKUP_BYTES (256 * KIB)
#define REMEMBERED_OBJECTS (OBJECT_LOOKUP_BYTES / 16)

// The caller sets `model`, the same in `code`, and the next two members, and zeroes the rest.
// Failures show in the out_of_memory of the model and of the events.
struct decoder {
	struct model *model; // Its owner is the caller.
	int64_t time_offset_ns;
	int32_t launched_pid; // as in struct live_options; 0 once the stream has started
	struct code_map code;
	struct event_list events; // for the caller to clear

	int64_t time;
	uint32_t last_stack;
	uint64_t descriptions; // of wait objects
	struct preamble preamble;
	struct id_map teams, threads, objects, devices, requests; // by their ids on the wire
};

void decoder_deinit(struct decoder *decoder);

// Takes events until there are `limit` in the list, or the stream starts. False if they ran out.
bool decoder_take(struct decoder *decoder, struct profilerd_events *events, size_t limit);

// Sets the model's start time, unless that is done.
void decoder_start(struct decoder *decoder);

// The rest is shared among the decoder's files.

void decoder_take_task(struct decoder *decoder, const struct system_profiler_event_header *event,
		       uint16_t cpu);
void decoder_take_task_record(struct decoder *decoder,
			      const struct system_profiler_event_header *event);
uint32_t decoder_wait_object(struct decoder *decoder, struct live_thread *thread, uint64_t key);

// Goes on in `model`, which is new and gets only what is alive. No name job may be under way.
// `present` gets the new ids, and the list of events gets it restated.
void decoder_move(struct decoder *decoder, struct model *model, struct present *present);

// Returns the time of an event, which never lies before the last.
static inline int64_t decoder_advance(struct decoder *decoder, int64_t wire_time)
{
	return decoder->time = MAX(decoder->time, wire_time + decoder->time_offset_ns);
}

// The header has only the low byte of the number.
static inline uint16_t decoder_cpu(const struct decoder *decoder,
				   const struct system_profiler_event_header *event)
{
	uint32_t announced = decoder->preamble.cpu;
	uint32_t cpu =
		UNLIKELY(announced) && (uint8_t)announced == event->cpu ? announced : event->cpu;
	return (uint16_t)(LIKELY(cpu < decoder->model->info.cpus) ? cpu : 0);
}

static inline struct live_thread *decoder_thread(const struct decoder *decoder, int32_t tid)
{
	return id_map_get(&decoder->threads, (uint32_t)tid);
}

static inline uint32_t decoder_thread_row(const struct decoder *decoder, int32_t tid)
{
	const struct live_thread *thread = decoder_thread(decoder, tid);
	return thread ? thread->row : 0;
}

static inline struct live_team *decoder_team(const struct decoder *decoder, int32_t pid)
{
	return id_map_get(&decoder->teams, (uint32_t)pid);
}

// Replaces the entry `id` with zeroed memory, which the map owns. NULL when out of memory.
void *decoder_put(struct decoder *decoder, struct id_map *map, uint64_t id, size_t size);
void decoder_drop(struct id_map *map, uint64_t id);

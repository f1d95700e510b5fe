// The frequent events: scheduling, stacks and IO. decoder_tasks.c has teams, threads and images.
#include "client/model/decoder.h"

#include <string.h>

#include "protocol/event_table.h"

typedef struct system_profiler_event_header wire_event;

void decoder_deinit(struct decoder *decoder)
{
	ID_MAP_FOREACH(&decoder->teams, entry)
		address_space_deinit(&((struct live_team *)entry->pointer)->space);
	id_map_free_all(&decoder->teams);
	id_map_free_all(&decoder->threads);
	id_map_free_all(&decoder->objects);
	id_map_free_all(&decoder->requests);
	id_map_deinit(&decoder->devices);
	code_map_deinit(&decoder->code);
	event_list_deinit(&decoder->events);
}

void decoder_drop(struct id_map *map, uint64_t id)
{
	free(id_map_get(map, id));
	id_map_remove(map, id);
}

void *decoder_put(struct decoder *decoder, struct id_map *map, uint64_t id, size_t size)
{
	decoder_drop(map, id);
	void *entry = calloc(1, size);
	if (entry && id_map_set(map, id, entry) == 0)
		return entry;
	free(entry);
	decoder->model->out_of_memory = true;
	return NULL;
}

void decoder_start(struct decoder *decoder)
{
	decoder->launched_pid = 0;
	if (!decoder->model->info.start_time)
		decoder->model->info.start_time = decoder->time;
}

static void describe_object(struct decoder *decoder, const wire_event *event)
{
	const struct profilerd_wait_object_detail *detail = profilerd_event_payload(event);
	struct live_object *known = id_map_get(&decoder->objects, detail->object);
	decoder->descriptions++;
	if (known) {
		known->described_at = decoder->descriptions;
		return;
	}
	const char *syscall = event_string(event, sizeof(*detail), 0);
	const char *name = event_string(event, sizeof(*detail), 1);
	struct live_object *object =
		decoder_put(decoder, &decoder->objects, detail->object,
			    sizeof(*object) + strlen(syscall) + strlen(name) + 2);
	if (!object)
		return;
	object->described_at = decoder->descriptions;
	char *name_copy = stpcpy(object->strings, syscall) + 1;
	memcpy(name_copy, name, strlen(name) + 1);
	object->description = (struct wait_object){
		.kind = detail->kind <= PROFILERD_WAIT_POLL ? detail->kind : PROFILERD_WAIT_OTHER,
		.address = detail->address,
		.syscall = object->strings,
		.name = name_copy,
	};
}

static void give_object_a_row(struct decoder *decoder, struct live_object *object, int32_t pid)
{
	object->description.pid = object->description.address ? pid : 0;
	object->row = model_intern_wait_object(decoder->model, object->description);
	struct live_team *team = decoder_team(decoder, pid);
	if (team && object->row && object->description.address && !*object->description.name)
		code_map_name_futex(&decoder->code, &team->space, object->row);
}

uint32_t decoder_wait_object(struct decoder *decoder, struct live_thread *thread, uint64_t key)
{
	struct live_object *object = id_map_get(&decoder->objects, key);
	if (!object)
		return 0;
	// Forked processes have the same addresses, and can have the same keys for them.
	if (!object->row || (object->description.address && object->description.pid != thread->pid))
		give_object_a_row(decoder, object, thread->pid);
	thread->object_key = key;
	return thread->object = object->row;
}

// The list has room for it.
static inline struct event *next_event(struct decoder *decoder)
{
	return &decoder->events.events.items[decoder->events.events.count++];
}

// The event is built in place. Copying one that was just built from small stores stalls the CPU.
static inline void take_switch(struct decoder *decoder,
			       const struct system_profiler_thread_scheduled *wire, uint16_t cpu)
{
	int64_t time = decoder_advance(decoder, wire->time);
	uint32_t thread = decoder_thread_row(decoder, wire->thread);
	struct event *event = next_event(decoder);
	// The stream opens with each CPU's thread taking it from itself.
	if (UNLIKELY(wire->thread == wire->previous_thread)) {
		*event = (struct event){
			time, thread, cpu, EVENT_THREAD_STATE, B_THREAD_RUNNING, .found.since = time
		};
		return;
	}
	*event = (struct event){ time,
				 thread,
				 cpu,
				 EVENT_SWITCH,
				 (uint8_t)MAX(wire->previous_thread_state, B_THREAD_READY),
				 .switched.supplied = TAKE(decoder->preamble.supplied, false) };
	struct live_thread *previous = decoder_thread(decoder, wire->previous_thread);
	if (UNLIKELY(!previous))
		return;
	uint64_t key = wire->previous_thread_wait_object;
	event->switched.previous = previous->row;
	if (event->state == B_THREAD_READY)
		event->switched.priority = previous->priority;
	else if (key == previous->object_key)
		event->switched.wait_object = key ? previous->object : 0;
	else
		event->switched.wait_object = decoder_wait_object(decoder, previous, key);
}

// After a loss, a thread that seemed runnable can turn out to be waiting.
static void take_dequeue(struct decoder *decoder,
			 const struct system_profiler_thread_removed_from_run_queue *wire)
{
	int64_t time = decoder_advance(decoder, wire->time);
	uint32_t thread = decoder_thread_row(decoder, wire->thread);
	if (thread)
		*next_event(decoder) = (struct event){
			time, thread, 0, EVENT_THREAD_STATE, B_THREAD_WAITING, .found.since = time
		};
}

static inline void take_enqueue(struct decoder *decoder,
				const struct system_profiler_thread_enqueued_in_run_queue *wire,
				uint16_t cpu)
{
	struct preamble *preamble = &decoder->preamble;
	struct live_thread *thread = decoder_thread(decoder, wire->thread);
	bool ends_wait = TAKE(preamble->has_waker, false);
	if (UNLIKELY(!thread))
		return;
	thread->priority = wire->priority;
	if (!ends_wait)
		return;
	*next_event(decoder) = (struct event){
		.time = decoder_advance(decoder, wire->time),
		.thread = thread->row,
		.cpu = cpu,
		.kind = EVENT_WAKEUP,
		.wakeup = { preamble->waker ? decoder_thread_row(decoder, preamble->waker) : 0,
			    TAKE(preamble->wait_stack, 0), wire->priority,
			    preamble->waker == PROFILERD_WAKER_INTERRUPT,
			    TAKE(preamble->stack_inferred, false) },
	};
	thread->blocked_stack = 0;
}

static void take_stack(struct decoder *decoder, enum event_kind kind, int32_t tid, uint16_t cpu,
		       struct raw_stack raw)
{
	struct live_thread *thread = decoder_thread(decoder, tid);
	int64_t time = decoder_advance(decoder, raw.time);
	if (!thread || decoder->launched_pid)
		return;
	struct live_team *team = decoder_team(decoder, thread->pid);
	uint32_t stack = code_map_stack(&decoder->code, team ? &team->space : NULL, &raw);
	decoder->last_stack = stack;
	if (kind == EVENT_BLOCKED_STACK)
		thread->blocked_stack = stack;
	*next_event(decoder) =
		(struct event){ time, thread->row, cpu, kind, .sample = { stack, 1 } };
}

static void take_sample(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const struct system_profiler_samples *wire = profilerd_event_payload(event);
	const struct profilerd_sample_detail *detail = &decoder->preamble.sample;
	size_t count = (event->size - sizeof(*wire)) / sizeof(profilerd_address);
	take_stack(decoder, EVENT_SAMPLE, wire->thread, cpu,
		   (struct raw_stack){ wire->samples, count, detail->kernel_frames, detail->end,
				       detail->time });
}

static void take_blocked_stack(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const struct profilerd_blocked_stack *wire = profilerd_event_payload(event);
	size_t count = (event->size - sizeof(*wire)) / sizeof(profilerd_address);
	take_stack(decoder, EVENT_BLOCKED_STACK, wire->thread, cpu,
		   (struct raw_stack){ wire->frames, count, wire->kernel_frames, wire->end,
				       wire->time });
}

static inline void take_blocked_time(struct decoder *decoder,
				     const struct profilerd_blocked_time *wire)
{
	struct live_thread *thread = decoder_thread(decoder, wire->thread);
	if (!thread)
		return;
	uint32_t stack = wire->inferred ? 0 : thread->blocked_stack;
	if (wire->slot < PROFILERD_STACK_SLOTS) {
		if (!wire->inferred)
			thread->stack_slots[wire->slot] = stack;
		stack = thread->stack_slots[wire->slot];
	}
	decoder->preamble.wait_stack = stack;
	decoder->preamble.stack_inferred = stack && wire->inferred;
}

static void begin_request(struct decoder *decoder,
			  const struct system_profiler_io_request_scheduled *wire, uint16_t cpu)
{
	const struct profilerd_io_detail *detail = &decoder->preamble.io;
	int64_t time = decoder_advance(decoder, wire->time);
	struct live_request *request =
		decoder_put(decoder, &decoder->requests, wire->request, sizeof(*request));
	if (!request)
		return;
	request->thread = decoder_thread_row(decoder, wire->thread);
	request->io = (struct io_request){
		.key = wire->request,
		.submit_time = detail->submit_time
				       ? MIN(detail->submit_time + decoder->time_offset_ns, time)
				       : time,
		.start_time = time,
		.offset = wire->offset,
		.length = detail->length,
		.device = (uint32_t)id_map_get_number(&decoder->devices, (uint32_t)wire->scheduler),
		.operation = MIN(detail->operation, PROFILERD_IO_DISCARD),
		.flags = detail->flags,
	};
	event_list_add_copy(&decoder->events, (struct event){ time, request->thread, cpu,
							      EVENT_IO_BEGIN, .io = &request->io });
}

static void end_request(struct decoder *decoder,
			const struct system_profiler_io_request_finished *wire, uint16_t cpu)
{
	int64_t time = decoder_advance(decoder, wire->time);
	struct live_request *request = id_map_get(&decoder->requests, wire->request);
	if (!request)
		return;
	request->io.transferred = wire->transferred;
	request->io.status = wire->status;
	event_list_add_copy(&decoder->events, (struct event){ time, request->thread, cpu,
							      EVENT_IO_END, .io = &request->io });
	decoder_drop(&decoder->requests, wire->request);
}

static void add_device(struct decoder *decoder, const wire_event *event)
{
	const struct system_profiler_io_scheduler_added *wire = profilerd_event_payload(event);
	const char *name = event_string(event, offsetof(__typeof__(*wire), name), 0);
	uint32_t device = model_intern_device(decoder->model, name);
	if (device && id_map_set_number(&decoder->devices, (uint32_t)wire->scheduler, device) < 0)
		decoder->model->out_of_memory = true;
}

static void take_loss(struct decoder *decoder, const struct profilerd_lost *wire)
{
	int64_t time = decoder_advance(decoder, wire->time), offset = decoder->time_offset_ns;
	uint32_t row =
		model_add_loss(decoder->model, (struct loss){ time, wire->start_time + offset,
							      wire->end_time + offset, wire->count,
							      wire->flags, wire->place });
	*next_event(decoder) = (struct event){ time, .kind = EVENT_LOSS, .loss = row };
	decoder_start(decoder); // The exec that it waits for may be among the lost.
}

static void take_snapshot(struct decoder *decoder, const wire_event *event)
{
	const struct profilerd_thread_snapshot *thread = profilerd_event_payload(event);
	const struct profilerd_task_snapshot *task = profilerd_event_payload(event);
	struct event taken = { .time = decoder_advance(decoder, thread->time) };
	if (thread->type == PROFILERD_RECORD_THREAD_SNAPSHOT) {
		taken.kind = EVENT_THREAD_SNAPSHOT;
		taken.thread = decoder_thread_row(decoder, thread->thread);
		taken.thread_snapshot = thread;
	} else {
		const struct live_team *team = decoder_team(decoder, task->team);
		taken.kind = EVENT_TASK_SNAPSHOT;
		taken.task.snapshot = task;
		taken.task.team = team ? team->row : 0;
	}
	if (taken.thread || taken.task.team)
		event_list_add_copy(&decoder->events, taken);
}

static void take_record(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const void *payload = profilerd_event_payload(event);
	struct preamble *preamble = &decoder->preamble;
	switch (event_record_type(event)) {
	case PROFILERD_RECORD_PROGRESS:
		decoder_advance(decoder, ((const struct profilerd_progress *)payload)->time);
		if (!decoder->launched_pid)
			decoder_start(decoder);
		break;
	case PROFILERD_RECORD_LOST:
		take_loss(decoder, payload);
		break;
	case PROFILERD_RECORD_CPU_NUMBER:
		preamble->cpu = (uint16_t)((const struct profilerd_cpu_number *)payload)->number;
		break;
	case PROFILERD_RECORD_SAMPLE_DETAIL:
		memcpy(&preamble->sample, payload, sizeof(preamble->sample));
		break;
	case PROFILERD_RECORD_SUPPLIED_SWITCH:
		preamble->supplied = true;
		break;
	case PROFILERD_RECORD_WAIT_OBJECT_DETAIL:
		describe_object(decoder, event);
		break;
	case PROFILERD_RECORD_IO_DETAIL:
		memcpy(&preamble->io, payload, sizeof(preamble->io));
		break;
	case PROFILERD_RECORD_BLOCKED_STACK:
		take_blocked_stack(decoder, event, cpu);
		break;
	case PROFILERD_RECORD_THREAD_SNAPSHOT:
	case PROFILERD_RECORD_TASK_SNAPSHOT:
		take_snapshot(decoder, event);
		break;
	default:
		decoder_take_task_record(decoder, event);
	}
}

static void take_other(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const void *payload = profilerd_event_payload(event);
	if (!event_describe(event))
		return;
	if (event->event == B_SYSTEM_PROFILER_USER_EVENT)
		take_record(decoder, event, cpu);
	else if (event->event == B_SYSTEM_PROFILER_SAMPLES)
		take_sample(decoder, event, cpu);
	else if (event->event == B_SYSTEM_PROFILER_THREAD_REMOVED_FROM_RUN_QUEUE)
		take_dequeue(decoder, payload);
	else if (event->event == B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED)
		begin_request(decoder, payload, cpu);
	else if (event->event == B_SYSTEM_PROFILER_IO_REQUEST_FINISHED)
		end_request(decoder, payload, cpu);
	else if (event->event == B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED)
		add_device(decoder, event);
	else
		decoder_take_task(decoder, event, cpu);
}

static inline uint16_t cpu_of(struct decoder *decoder, const wire_event *event)
{
	uint16_t cpu = decoder_cpu(decoder, event);
	if (event->event != B_SYSTEM_PROFILER_USER_EVENT)
		decoder->preamble.cpu = 0;
	return cpu;
}

#define HOLDS(event, type) ((event)->size >= sizeof(struct type))

bool decoder_take(struct decoder *decoder, struct profilerd_events *events, size_t limit)
{
	if (ARRAY_RESERVE(&decoder->events.events, limit) < 0) {
		decoder->events.out_of_memory = true;
		return false;
	}
	struct profilerd_events rest = *events;
	const wire_event *event = NULL;
	while (decoder->events.events.count < limit && (event = profilerd_events_next(&rest))) {
		const void *payload = profilerd_event_payload(event);
		uint32_t record = event_record_type(event);
		if (event->event == B_SYSTEM_PROFILER_THREAD_SCHEDULED &&
		    HOLDS(event, system_profiler_thread_scheduled)) {
			take_switch(decoder, payload, cpu_of(decoder, event));
		} else if (event->event == B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE &&
			   HOLDS(event, system_profiler_thread_enqueued_in_run_queue)) {
			take_enqueue(decoder, payload, cpu_of(decoder, event));
		} else if (record == PROFILERD_RECORD_WAKER && HOLDS(event, profilerd_waker)) {
			decoder->preamble.has_waker = true;
			decoder->preamble.waker = ((const struct profilerd_waker *)payload)->waker;
		} else if (record == PROFILERD_RECORD_BLOCKED_TIME &&
			   HOLDS(event, profilerd_blocked_time)) {
			take_blocked_time(decoder, payload);
		} else {
			int32_t launched_pid = decoder->launched_pid;
			take_other(decoder, event, cpu_of(decoder, event));
			if (launched_pid != decoder->launched_pid)
				break;
		}
	}
	*events = rest;
	return event;
}

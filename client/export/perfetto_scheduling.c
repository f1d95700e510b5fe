// Scheduling as ftrace's compact bundles: one CPU each, with a packed array for each field.
#include "client/export/perfetto_trace.h"

#define BUNDLE_EVENTS 2048
#define KERNEL_PRIORITY_NICE_0 120

// clang-format off
enum { BUNDLE_CPU = 1, BUNDLE_EVENT, BUNDLE_COMPACT = 4 };
enum { FTRACE_TIME = 1, FTRACE_TID, FTRACE_WAKING = 20 };
enum { WOKEN_NAME = 1, WOKEN_TID, WOKEN_PRIORITY, WOKEN_CPU = 5 };
enum { SWITCH_TIME = 1, SWITCH_STATE, SWITCH_TID, SWITCH_PRIORITY, COMPACT_NAME, SWITCH_NAME,
       WAKING_TIME, WAKING_TID, WAKING_CPU, WAKING_PRIORITY, WAKING_NAME, WAKING_FLAGS, FIELD_END };
enum { TASK_RUNNABLE, TASK_SLEEPING, TASK_IN_IO, TASK_STOPPED = 0x4, TASK_DEAD = 0x10 };
enum { IN_INTERRUPT = 0x8 };
// clang-format on

struct cpu_bundle {
	protobuf fields[FIELD_END]; // packed, but for the names
	protobuf whole_events;
	struct id_map names; // 1 more than the index of each, by runner
	size_t count;
	int64_t latest_time, switch_time, waking_time;
};

struct traced_runner {
	int32_t id;
	int64_t latest_time;
};

static void flush_bundle(struct trace_scheduling *part, uint16_t cpu)
{
	struct cpu_bundle *bundle = &part->cpus.items[cpu];
	protobuf *message = &part->trace->message;
	if (!bundle->count)
		return;
	size_t packet = trace_begin_packet(part->trace, SEQUENCE_PLAIN, bundle->latest_time);
	PROTOBUF_NESTED(message, PACKET_FTRACE) {
		protobuf_number(message, BUNDLE_CPU, cpu);
		ARRAY_APPEND(message, bundle->whole_events.items, bundle->whole_events.count);
		bundle->whole_events.count = 0;
		PROTOBUF_NESTED(message, BUNDLE_COMPACT) {
			for (unsigned field = 1; field < FIELD_END; field++) {
				protobuf *values = &bundle->fields[field];
				if (field == COMPACT_NAME)
					ARRAY_APPEND(message, values->items, values->count);
				else if (values->count)
					protobuf_bytes(message, field, values->items,
						       values->count);
				values->count = 0;
			}
		}
	}
	trace_end_packet(part->trace, packet);
	id_map_deinit(&bundle->names);
	bundle->count = 0;
	bundle->switch_time = bundle->waking_time = 0;
}

static uint64_t name_index(struct trace_scheduling *part, struct cpu_bundle *bundle, uint32_t index)
{
	uint64_t number = id_map_get_number(&bundle->names, index);
	if (UNLIKELY(!number)) {
		const struct runner *runner = &part->schedule.runners.items[index];
		number = bundle->names.count + 1;
		must(id_map_set_number(&bundle->names, index, number));
		protobuf_text(&bundle->fields[COMPACT_NAME], COMPACT_NAME,
			      runner->is_idle
				      ? "swapper"
				      : part->trace->tracks.threads.items[runner->track].name);
	}
	return number - 1;
}

// The reader sorts by time alone, so events of one thread or CPU are kept a nanosecond apart.
static int64_t distinct_time(struct trace_scheduling *part, uint16_t cpu, int64_t time,
			     uint32_t first, uint32_t second)
{
	int64_t *cpu_time = &part->cpus.items[cpu].latest_time;
	int64_t *first_time = &part->runners.items[first].latest_time;
	int64_t *second_time = &part->runners.items[second].latest_time;
	time = MAX(MAX(time, *cpu_time + 1), MAX(*first_time, *second_time) + 1);
	*cpu_time = *first_time = *second_time = time;
	return trace_time(part->trace, time);
}

// Haiku's scale is coarser than Linux's, so this gives a priority from the middle of each step.
static uint64_t kernel_priority(const struct runner *runner)
{
	int priority = runner->priority;
	if (runner->is_idle)
		return KERNEL_PRIORITY_NICE_0;
	if (priority >= 100)
		return (uint64_t)MAX(5 * (119 - priority), 0);
	return (uint64_t)CLAMP(KERNEL_PRIORITY_NICE_0 + 2 * (B_NORMAL_PRIORITY - priority), 100,
			       139);
}

static void add_switch(struct trace_scheduling *part, const struct schedule_switch *change,
		       uint64_t state)
{
	struct cpu_bundle *bundle = &part->cpus.items[change->cpu];
	protobuf *fields = bundle->fields;
	int64_t time =
		distinct_time(part, change->cpu, change->time, change->previous, change->next);
	protobuf_varint(&fields[SWITCH_TIME], (uint64_t)(time - TAKE(bundle->switch_time, time)));
	protobuf_varint(&fields[SWITCH_STATE], state);
	protobuf_varint(&fields[SWITCH_TID], (uint64_t)part->runners.items[change->next].id);
	protobuf_varint(&fields[SWITCH_PRIORITY],
			kernel_priority(&part->schedule.runners.items[change->next]));
	protobuf_varint(&fields[SWITCH_NAME], name_index(part, bundle, change->next));
	if (++bundle->count == BUNDLE_EVENTS)
		flush_bundle(part, change->cpu);
}

static uint64_t task_state(const struct trace_scheduling *part,
			   const struct schedule_switch *change)
{
	const struct trace *trace = part->trace;
	const struct runner *runner = &part->schedule.runners.items[change->previous];
	if (runner->state == B_THREAD_READY)
		return runner->track || runner->is_idle ? TASK_RUNNABLE : TASK_SLEEPING;
	if (runner->state == B_THREAD_SUSPENDED)
		return TASK_STOPPED;
	if (runner->state == B_THREAD_EXITING) // A track that is used again has to wake up.
		return trace->job->options.reuse_threads ? TASK_SLEEPING : TASK_DEAD;
	return trace->model->wait_objects.items[change->wait_object].kind == PROFILERD_WAIT_IO
		       ? TASK_IN_IO
		       : TASK_SLEEPING;
}

static void take_switch(struct schedule *schedule, const struct schedule_switch *change)
{
	struct trace_scheduling *part = CONTAINER_OF(schedule, struct trace_scheduling, schedule);
	if (change->previous != change->next) {
		add_switch(part, change, task_state(part, change));
		return;
	}
	// A CPU's first switch only tells the reader who is there.
	uint32_t idle = schedule_stand_in(schedule, change->cpu, true);
	add_switch(part, &(struct schedule_switch){ change->time - 1, change->cpu, idle, idle },
		   TASK_RUNNABLE);
	if (change->next != idle)
		add_switch(part, change, TASK_RUNNABLE);
}

static void add_compact_wakeup(struct trace_scheduling *part, const struct event *cause,
			       uint32_t index, int64_t time)
{
	struct cpu_bundle *bundle = &part->cpus.items[cause->cpu];
	const struct runner *runner = &part->schedule.runners.items[index];
	protobuf *fields = bundle->fields;
	protobuf_varint(&fields[WAKING_TIME], (uint64_t)(time - TAKE(bundle->waking_time, time)));
	protobuf_varint(&fields[WAKING_TID], (uint64_t)part->runners.items[index].id);
	protobuf_varint(&fields[WAKING_CPU], runner->cpu);
	protobuf_varint(&fields[WAKING_PRIORITY], kernel_priority(runner));
	protobuf_varint(&fields[WAKING_NAME], name_index(part, bundle, index));
	protobuf_varint(&fields[WAKING_FLAGS], cause->wakeup.by_interrupt ? IN_INTERRUPT : 0);
}

static void add_whole_wakeup(struct trace_scheduling *part, uint16_t cpu, uint32_t index,
			     uint32_t waker, int64_t time)
{
	protobuf *events = &part->cpus.items[cpu].whole_events;
	const struct runner *runner = &part->schedule.runners.items[index];
	PROTOBUF_NESTED(events, BUNDLE_EVENT) {
		protobuf_number(events, FTRACE_TIME, time);
		protobuf_number(events, FTRACE_TID, part->runners.items[waker].id);
		PROTOBUF_NESTED(events, FTRACE_WAKING) {
			protobuf_text(events, WOKEN_NAME,
				      part->trace->tracks.threads.items[runner->track].name);
			protobuf_number(events, WOKEN_TID, part->runners.items[index].id);
			protobuf_number(events, WOKEN_PRIORITY, (int64_t)kernel_priority(runner));
			protobuf_number(events, WOKEN_CPU, runner->cpu);
		}
	}
}

// A compact wake-up is the doing of whoever has its CPU, but a waker can leave the work to another.
static void take_wakeup(struct schedule *schedule, const struct event *cause, uint32_t index)
{
	struct trace_scheduling *part = CONTAINER_OF(schedule, struct trace_scheduling, schedule);
	int64_t time = distinct_time(part, cause->cpu, cause->time, index, index);
	uint32_t waker = schedule->tracks->of_thread.items[cause->wakeup.waker]
				 ?: schedule_stand_in(schedule, cause->cpu, false);
	if (cause->wakeup.by_interrupt || waker == schedule->running.items[cause->cpu])
		add_compact_wakeup(part, cause, index, time);
	else
		add_whole_wakeup(part, cause->cpu, index, waker, time);
	if (++part->cpus.items[cause->cpu].count == BUNDLE_EVENTS)
		flush_bundle(part, cause->cpu);
}

static void take_end(struct observer *observer, int64_t start, int64_t end)
{
	struct trace_scheduling *part = CONTAINER_OF(observer, struct trace_scheduling, observer);
	for (size_t cpu = 0; cpu < part->cpus.count; cpu++)
		flush_bundle(part, (uint16_t)cpu);
}

void trace_scheduling_observe(struct trace_scheduling *part, struct trace *trace, struct pass *pass)
{
	part->trace = trace;
	part->schedule = (struct schedule){ &trace->tracks, take_switch, take_wakeup };
	schedule_observe(&part->schedule, pass);
	ARRAY_AT(&part->cpus, part->schedule.running.count - 1);
	ARRAY_FOREACH(&part->schedule.runners, runner) {
		bool is_other = !runner->track && runner != part->schedule.runners.items;
		int32_t id = !is_other	       ? trace->tracks.threads.items[runner->track].id
			     : runner->is_idle ? 0
					       : tracks_spare_id(&trace->tracks);
		must(ARRAY_PUSH(&part->runners, (struct traced_runner){ id }));
	}
	part->observer = (struct observer){ .period_ended = take_end };
	pass_add(pass, &part->observer);
}

void trace_scheduling_deinit(struct trace_scheduling *part)
{
	ARRAY_FOREACH(&part->cpus, bundle) {
		for (size_t field = 0; field < FIELD_END; field++)
			free(bundle->fields[field].items);
		free(bundle->whole_events.items);
		id_map_deinit(&bundle->names);
	}
	free(part->cpus.items);
	free(part->runners.items);
	schedule_deinit(&part->schedule);
}

int32_t trace_scheduling_other_id(const struct trace_scheduling *part, uint16_t cpu)
{
	return part->runners.items[schedule_stand_in(&part->schedule, cpu, false)].id;
}

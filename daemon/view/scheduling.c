// Makes a gapless schedule of the switches and wake-ups that the kernel reports.
#include "daemon/view/internal.h"

#define WAIT_TEXT_MAX 1024

// What a thread waits for if the kernel never reported that it left its CPU.
static const struct wait_object unknown_wait = { .type = THREAD_BLOCK_TYPE_OTHER,
						 .syscall = "",
						 .name = "unknown" };

static void put_wait_object(struct view *view, const struct wait_object *object)
{
	size_t syscall_length = strnlen(object->syscall, WAIT_TEXT_MAX);
	size_t name_length = strnlen(object->name, WAIT_TEXT_MAX);
	if (view_has(view, DETAILS)) {
		struct profilerd_wait_object_detail *detail =
			view_put_detail(view, PROFILERD_RECORD_WAIT_OBJECT_DETAIL,
					sizeof(*detail) + syscall_length + name_length + 2);
		detail->kind = object->kind;
		detail->object = object->key;
		detail->address = object->address;
		memcpy(detail->strings, object->syscall, syscall_length);
		memcpy(detail->strings + syscall_length + 1, object->name, name_length);
	}
	if (object->type == THREAD_BLOCK_TYPE_SNOOZE || object->type == THREAD_BLOCK_TYPE_SIGNAL)
		return;
	size_t length = name_length ?: syscall_length;
	struct system_profiler_wait_object_info *info =
		view_put_event(view, B_SYSTEM_PROFILER_WAIT_OBJECT_INFO, 0, sizeof(*info) + length);
	info->type = object->type;
	info->object = object->key;
	memcpy((char *)info + offsetof(struct system_profiler_wait_object_info, name),
	       name_length ? object->name : object->syscall, length);
}

inline void view_describe_wait_object(struct view *view, const struct wait_object *object)
{
	if (LIKELY(id_map_get_number(&view->wait_objects, object->key)))
		return;
	if (view->wait_objects.count >= view->settings.max_wait_objects)
		id_map_deinit(&view->wait_objects);
	view_check(view, id_map_set_number(&view->wait_objects, object->key, 1));
	put_wait_object(view, object);
}

static inline void put_enqueue(struct view *view, struct told_thread *told, uint32_t cpu)
{
	struct system_profiler_thread_enqueued_in_run_queue *enqueued = view_put_event(
		view, B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE, cpu, sizeof(*enqueued));
	enqueued->time = view->time;
	enqueued->thread = told->id;
	if (told->thread)
		enqueued->priority = told->thread->priority;
	else if (!PROFILERD_IS_IDLE_THREAD(told->id))
		enqueued->priority = B_NORMAL_PRIORITY;
	told->state = TOLD_QUEUED;
}

static inline void put_wakeup(struct view *view, struct told_thread *told, uint32_t cpu,
			      int32_t waker)
{
	if (view_has(view, DETAILS)) {
		struct profilerd_waker *record =
			view_put_detail(view, PROFILERD_RECORD_WAKER, sizeof(*record));
		record->waker = waker;
	}
	put_enqueue(view, told, cpu);
}

static void put_dequeue(struct view *view, struct told_thread *told)
{
	struct system_profiler_thread_removed_from_run_queue *removed = view_put_event(
		view, B_SYSTEM_PROFILER_THREAD_REMOVED_FROM_RUN_QUEUE, 0, sizeof(*removed));
	removed->time = view->time;
	removed->thread = told->id;
	told->state = TOLD_BLOCKED;
}

static inline struct told_thread *running_on(const struct view *view, uint32_t cpu)
{
	return &view->threads.items[view->cpus[cpu].running];
}

static inline void set_running(struct view *view, uint32_t cpu, struct told_thread *told)
{
	told->state = TOLD_RUNNING;
	told->cpu = cpu;
	view->cpus[cpu].running = (uint32_t)(told - view->threads.items);
}

// Gives the CPU to `next`, which is queued. The thread that has it leaves in `state`.
static inline __attribute__((always_inline)) void
put_switch(struct view *view, uint32_t cpu, struct told_thread *next, uint8_t state, bool supplied)
{
	struct told_thread *previous = running_on(view, cpu);
	const struct wait_object *object = NULL;
	previous->state = TOLD_BLOCKED;
	if (state == B_THREAD_READY) {
		put_enqueue(view, previous, cpu);
	} else if (state == B_THREAD_WAITING) {
		object = previous->thread->state == B_THREAD_WAITING ? previous->thread->wait_object
								     : &unknown_wait;
		view_describe_wait_object(view, object);
	}
	if (supplied && view_has(view, DETAILS))
		view_put_detail(view, PROFILERD_RECORD_SUPPLIED_SWITCH,
				sizeof(struct profilerd_supplied_switch));

	struct system_profiler_thread_scheduled *scheduled =
		view_put_event(view, B_SYSTEM_PROFILER_THREAD_SCHEDULED, cpu, sizeof(*scheduled));
	scheduled->time = view->time;
	scheduled->thread = next->id;
	scheduled->previous_thread = previous->id;
	scheduled->previous_thread_state = state;
	if (object) {
		scheduled->previous_thread_wait_object_type = object->type;
		scheduled->previous_thread_wait_object = object->key;
	}
	set_running(view, cpu, next);
}

// The state in which a thread must have left a CPU, when the kernel did not report it. One that
// the census still has there is taken to wait: a guess of "ready" would make up a long latency.
static uint8_t leaving_state(const struct told_thread *told)
{
	if (!told->thread)
		return B_THREAD_READY;
	if (told->thread->state != B_THREAD_RUNNING)
		return told->thread->state;
	return told->thread->cpu == told->cpu ? B_THREAD_WAITING : B_THREAD_READY;
}

static struct told_thread *default_stand_in(const struct view *view, uint32_t cpu)
{
	return view_stand_in(view, cpu, scope_is_everything(&view->scope));
}

static void supply_switch_out(struct view *view, struct told_thread *told, uint8_t state)
{
	put_switch(view, told->cpu, default_stand_in(view, told->cpu), state, true);
}

static void make_queued(struct view *view, struct told_thread *told, uint32_t cpu)
{
	if (told->state == TOLD_RUNNING)
		supply_switch_out(view, told, B_THREAD_READY);
	else if (told->state == TOLD_BLOCKED)
		put_wakeup(view, told, cpu, PROFILERD_WAKER_UNKNOWN);
}

static void make_blocked(struct view *view, struct told_thread *told, uint8_t state)
{
	if (told->state == TOLD_RUNNING)
		supply_switch_out(view, told, state);
	else if (told->state == TOLD_QUEUED)
		put_dequeue(view, told);
}

static void make_running(struct view *view, struct told_thread *told, uint32_t cpu)
{
	if (running_on(view, cpu) == told)
		return;
	make_queued(view, told, cpu);
	if (running_on(view, cpu) != told)
		put_switch(view, cpu, told, leaving_state(running_on(view, cpu)), true);
}

static void match_census(struct view *view, struct told_thread *told)
{
	const struct thread *thread = told->thread;
	if (thread->state == B_THREAD_RUNNING)
		make_running(view, told, thread->cpu);
	else if (thread->state == B_THREAD_READY)
		make_queued(view, told, 0);
	else
		make_blocked(view, told, thread->state);
}

static void mark_stale(struct view *view, struct told_thread *told)
{
	if (told && !told->listed)
		told->listed = view_check(view, ARRAY_PUSH(&view->stale_threads,
							   (uint32_t)(told - view->threads.items)));
}

void view_repair_scheduling(struct view *view)
{
	for (size_t i = 0; i < view->stale_threads.count; i++) {
		struct told_thread *told = &view->threads.items[view->stale_threads.items[i]];
		told->listed = false;
		if (told->id)
			match_census(view, told);
	}
	view->stale_threads.count = 0;
}

static void match_census_soon(struct view *view, struct told_thread *told)
{
	if (view_has_room(view, CLASS_SCHEDULING))
		match_census(view, told);
	else
		mark_stale(view, told);
}

void view_begin_scheduling(struct view *view, struct told_thread *told)
{
	if (!view_has(view, SCHEDULING))
		return;
	// Without thread events the reader may know the id already, and then as a blocked thread.
	bool may_be_queued = view_has(view, THREADS) || view->phase == VIEW_OPENING;
	bool is_runnable =
		told->thread->state == B_THREAD_RUNNING || told->thread->state == B_THREAD_READY;
	told->state = is_runnable && may_be_queued ? TOLD_QUEUED : TOLD_BLOCKED;
	if (is_runnable)
		match_census_soon(view, told);
}

void view_end_scheduling(struct view *view, struct told_thread *told)
{
	if (view->phase == VIEW_LIVE)
		make_blocked(view, told, B_THREAD_EXITING);
}

void view_open_cpus(struct view *view)
{
	if (!view_has(view, SCHEDULING))
		return;
	for (uint32_t cpu = 0; cpu < view->census->cpu_count; cpu++)
		view->cpus[cpu].running =
			(uint32_t)(default_stand_in(view, cpu) - view->threads.items);
	for (size_t i = 0; i < view->stale_threads.count; i++) {
		const struct told_thread *told = &view->threads.items[view->stale_threads.items[i]];
		if (told->state == TOLD_QUEUED && told->thread->state == B_THREAD_RUNNING)
			view->cpus[told->thread->cpu].running = view->stale_threads.items[i];
	}
	for (uint32_t cpu = 0; cpu < view->census->cpu_count; cpu++)
		put_switch(view, cpu, running_on(view, cpu), B_THREAD_RUNNING, false);
}

void view_on_thread_state_found(struct view *view, const struct bridge_event *event)
{
	struct told_thread *told = view_find_thread(view, event->thread);
	if (!told)
		return;
	told->has_stack = false;
	if (view_has(view, SCHEDULING))
		match_census_soon(view, told);
}

// A scoped view ignores a switch between others: it is reported only if someone else wants it.
static bool concerns(const struct view *view, const struct bridge_event *event)
{
	return view_holds_thread(view, event->thread) || view_holds_thread(view, event->previous) ||
	       (scope_is_everything(&view->scope) && event->thread != event->previous);
}

static void shed_switch(struct view *view, const struct bridge_event *event)
{
	if (!concerns(view, event))
		return;
	bool has_enqueue = event->previous->state == B_THREAD_READY ||
			   !view_holds_thread(view, event->previous);
	view_shed(view, SCHEDULING, 1 + has_enqueue);
	mark_stale(view, view_find_thread(view, event->previous));
	mark_stale(view, view_find_thread(view, event->thread));
}

void view_on_switch(struct view *view, const struct bridge_event *event)
{
	if (!view_has(view, SCHEDULING))
		return;
	struct told_thread *previous = view_find_thread(view, event->previous);
	struct told_thread *next = view_find_thread(view, event->thread);
	if (!previous && !next && !concerns(view, event))
		return;
	if (!view_has_room(view, CLASS_SCHEDULING)) {
		shed_switch(view, event);
		return;
	}

	uint32_t cpu = event->cpu;
	uint8_t state = previous ? event->previous->state : B_THREAD_READY;
	if (!previous)
		previous = view_stand_in(view, cpu, event->previous->slot == IDLE_THREAD_SLOT);
	if (!next)
		next = view_stand_in(view, cpu, event->thread->slot == IDLE_THREAD_SLOT);
	if (UNLIKELY(running_on(view, cpu) != previous))
		make_running(view, previous, cpu);
	if (UNLIKELY(next == previous))
		return;
	if (UNLIKELY(next->state != TOLD_QUEUED))
		make_queued(view, next, cpu);
	put_switch(view, cpu, next, state, false);
}

static int32_t waker_id(const struct view *view, const struct thread *waker, uint32_t cpu)
{
	if (!waker)
		return PROFILERD_WAKER_UNKNOWN;
	if (waker->slot == IDLE_THREAD_SLOT)
		return PROFILERD_WAKER_INTERRUPT;
	return view_find_thread(view, waker) ? waker->id : PROFILERD_OUTSIDE_THREAD(cpu);
}

void view_on_wakeup(struct view *view, const struct bridge_event *event)
{
	struct told_thread *told = view_find_thread(view, event->thread);
	if (!told && !view_holds_thread(view, event->thread))
		return;
	if (!told || !view_has_room(view, CLASS_SCHEDULING)) {
		view_end_wait(view, told, event->wakeup, false);
		view_shed(view, SCHEDULING, 1);
		if (view_has(view, SCHEDULING))
			mark_stale(view, told);
		return;
	}
	if (UNLIKELY(told->state != TOLD_BLOCKED))
		make_blocked(view, told, B_THREAD_WAITING);
	if (view_has(view, OFFCPU))
		view_end_wait(view, told, event->wakeup, true);
	if (view_has(view, SCHEDULING))
		put_wakeup(view, told, event->cpu,
			   waker_id(view, event->wakeup->waker, event->cpu));
}

#include "client/export/schedule.h"

static uint32_t runner_of(const struct schedule *schedule, uint32_t thread, uint16_t cpu)
{
	const struct thread *threads = schedule->observer.pass->model->threads.items;
	return schedule->tracks->of_thread.items[thread]
		       ?: schedule_stand_in(schedule, cpu, thread_is_idle(&threads[thread]));
}

static void wake(struct schedule *schedule, const struct event *cause, uint32_t runner)
{
	schedule->runners.items[runner].state = B_THREAD_READY;
	schedule->woken(schedule, cause, runner);
}

static bool is_waiting(const struct runner *runner)
{
	return runner->state > B_THREAD_READY;
}

static void hand_over(struct schedule *schedule, struct schedule_switch change, uint8_t state)
{
	change.previous = schedule->running.items[change.cpu] ?: change.next;
	struct runner *previous = &schedule->runners.items[change.previous];
	struct runner *next = &schedule->runners.items[change.next];
	previous->state = previous->track ? MAX(state, B_THREAD_READY) : B_THREAD_READY;
	next->state = B_THREAD_RUNNING;
	next->cpu = change.cpu;
	schedule->running.items[change.cpu] = change.next;
	schedule->switched(schedule, &change);
}

// Takes a thread off its CPU, where the recording does not say who came next.
static void evict(struct schedule *schedule, int64_t time, uint32_t runner, uint8_t state)
{
	const struct runner *leaving = &schedule->runners.items[runner];
	if (leaving->state == B_THREAD_RUNNING)
		hand_over(schedule,
			  (struct schedule_switch){
				  time, leaving->cpu,
				  .next = schedule_stand_in(schedule, leaving->cpu, false) },
			  state);
}

// Whoever has the CPU is left in `state`.
static void run(struct schedule *schedule, struct schedule_switch change, uint8_t state)
{
	if (schedule->running.items[change.cpu] == change.next)
		return;
	evict(schedule, change.time, change.next, B_THREAD_READY);
	const struct runner *next = &schedule->runners.items[change.next];
	if (is_waiting(next))
		wake(schedule, &(struct event){ change.time, .cpu = next->cpu }, change.next);
	hand_over(schedule, change, state);
}

static void take_switch(struct schedule *schedule, const struct event *event)
{
	struct schedule_switch change = { event->time, event->cpu };
	change.next = runner_of(schedule, event->switched.previous, event->cpu);
	run(schedule, change, B_THREAD_READY);
	struct runner *previous = &schedule->runners.items[change.next];
	if (previous->track && event->switched.priority)
		previous->priority = event->switched.priority;
	change.next = runner_of(schedule, event->thread, event->cpu);
	change.wait_object = event->switched.wait_object;
	run(schedule, change, event->state);
}

static void take_wakeup(struct schedule *schedule, const struct event *event, uint32_t track)
{
	struct runner *runner = &schedule->runners.items[track];
	if (!track || (runner->state && !is_waiting(runner)))
		return;
	if (!schedule->running.items[event->cpu])
		run(schedule,
		    (struct schedule_switch){
			    event->time, event->cpu,
			    .next = schedule_stand_in(schedule, event->cpu, false) },
		    B_THREAD_READY);
	runner->priority = event->wakeup.priority ?: runner->priority;
	wake(schedule, event, track);
}

static void take_state(struct schedule *schedule, const struct event *event, uint32_t track)
{
	struct runner *runner = &schedule->runners.items[track];
	if (event->state == B_THREAD_RUNNING)
		run(schedule,
		    (struct schedule_switch){
			    event->time, event->cpu,
			    .next = runner_of(schedule, event->thread, event->cpu) },
		    B_THREAD_READY);
	else if (track && event->state == B_THREAD_READY && is_waiting(runner))
		wake(schedule, &(struct event){ event->time, .cpu = runner->cpu }, track);
	else if (track && event->state > B_THREAD_READY)
		evict(schedule, event->time, track, event->state);
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct schedule *schedule = CONTAINER_OF(observer, struct schedule, observer);
	uint32_t track = schedule->tracks->of_thread.items[event->thread];
	if (event->kind == EVENT_SWITCH) {
		take_switch(schedule, event);
	} else if (event->kind == EVENT_WAKEUP) {
		take_wakeup(schedule, event, track);
	} else if (event->kind == EVENT_THREAD_STATE) {
		if (track && schedule->track_changed)
			schedule->track_changed(schedule, track, false);
		take_state(schedule, event, track);
	} else if (track) {
		evict(schedule, event->time, track, B_THREAD_EXITING);
		if (schedule->track_changed &&
		    event->time >= schedule->tracks->threads.items[track].end_time)
			schedule->track_changed(schedule, track, true);
	}
}

static void take_end(struct observer *observer, int64_t start, int64_t end)
{
	struct schedule *schedule = CONTAINER_OF(observer, struct schedule, observer);
	ARRAY_FOREACH(&schedule->running, runner) {
		if (schedule->runners.items[*runner].track)
			evict(schedule, end, *runner, B_THREAD_READY);
	}
}

void schedule_observe(struct schedule *schedule, struct pass *pass)
{
	for (uint32_t track = 0; track < schedule->tracks->threads.count; track++)
		must(ARRAY_PUSH(&schedule->runners,
				(struct runner){ track, .priority = B_NORMAL_PRIORITY }));
	for (uint32_t cpu = 0; cpu < MAX(pass->model->info.cpus, 1); cpu++) {
		must(ARRAY_PUSH(&schedule->running, 0));
		struct runner other = { .cpu = (uint16_t)cpu, .priority = B_NORMAL_PRIORITY };
		struct runner idle = { .cpu = (uint16_t)cpu, .is_idle = true };
		must(ARRAY_PUSH(&schedule->runners, other) ?: ARRAY_PUSH(&schedule->runners, idle));
	}
	schedule->observer = (struct observer){
		.sees_all = true,
		.kinds = EVENT_BIT(EVENT_SWITCH) | EVENT_BIT(EVENT_WAKEUP) |
			 EVENT_BIT(EVENT_THREAD_STATE) | EVENT_BIT(EVENT_THREAD_END),
		.event = take_event,
		.period_ended = take_end,
	};
	pass_add(pass, &schedule->observer);
}

void schedule_deinit(struct schedule *schedule)
{
	free(schedule->runners.items);
	free(schedule->running.items);
}

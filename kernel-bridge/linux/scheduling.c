#include "kernel-bridge/linux/scheduling.h"

#include "kernel-bridge/linux/capture.h"

#define REAL_TIME_LEVELS 100
#define NICE_0 120
#define HAIKU_REAL_TIME 100
#define HAIKU_TOP 120

// Nice 19 to -20 become 1 to 20, real time 100 to 119, and deadline scheduling 120.
uint8_t haiku_priority(uint8_t recorded)
{
	int priority = recorded - 1, nice = priority - NICE_0;
	if (LIKELY(nice == 0))
		return B_NORMAL_PRIORITY;
	if (priority < 0)
		return HAIKU_TOP;
	if (priority < REAL_TIME_LEVELS)
		return HAIKU_TOP - 1 - priority / 5;
	return nice < 0 ? B_NORMAL_PRIORITY + (1 - nice) / 2
			: B_NORMAL_PRIORITY - (nice * 9 + 18) / 19;
}

static inline struct task *task_or_stand_in(struct capture *capture, uint32_t key)
{
	struct task *task = key ? capture_find_actor(capture, key) : &capture->tasks.idle;
	return LIKELY(task) ? task : &capture->tasks.stranger;
}

static inline bool is_stand_in(const struct task *task)
{
	return task->thread.slot <= STRANGER_THREAD_SLOT;
}

static inline void block(struct capture *capture, struct task *task, enum task_state state,
			 uint32_t syscall, uint64_t object)
{
	task->thread.state = B_THREAD_WAITING;
	task->thread.wait_object = waits_find(&capture->waits, task, state, syscall, object);
}

static inline void leave_cpu(struct capture *capture, struct task *task,
			     const struct sched_record *record)
{
	task->state_time = capture->keeper.now;
	task->thread.priority = haiku_priority(record->priority);
	if (record->state == STATE_RUNNABLE) {
		task->thread.state = B_THREAD_READY;
	} else if (UNLIKELY(record->state == STATE_DEAD)) {
		task->thread.state = B_THREAD_EXITING;
		task->thread.end_time = capture->keeper.now;
	} else {
		block(capture, task, record->state, record->syscall, record->object);
		offcpu_begin_wait(&capture->offcpu, task, capture->keeper.now, record->site,
				  task_is_wanted(task, WANT_OFFCPU) && !record->stack_copied);
	}
}

static inline void handle_switch(struct capture *capture, uint32_t cpu,
				 const struct sched_record *record)
{
	struct task *previous = task_or_stand_in(capture, record->task);
	struct task *next = task_or_stand_in(capture, record->other);
	// When a thread calls exec, the leader that it replaces ends under the caller's id.
	if (UNLIKELY(record->state == STATE_DEAD && !previous->linger_until)) {
		previous = capture_find_task(capture, process_of(previous->thread.team)->key);
		if (!previous || !previous->linger_until)
			previous = &capture->tasks.stranger;
	}

	if (UNLIKELY(record->is_private) && !is_stand_in(previous))
		tasks_note_private(capture, process_of(previous->thread.team));
	if (!is_stand_in(previous))
		leave_cpu(capture, previous, record);
	if (!is_stand_in(next)) {
		next->thread.state = B_THREAD_RUNNING;
		next->thread.cpu = cpu;
		next->state_time = capture->keeper.now;
	}
	CENSUS_TELL(&capture->keeper, SWITCH, .cpu = cpu, .thread = &next->thread,
		    .previous = &previous->thread);
	if (UNLIKELY(record->state == STATE_DEAD && !is_stand_in(previous)))
		tasks_remove(capture, previous);
}

static inline void handle_wakeup(struct capture *capture, uint32_t cpu,
				 const struct sched_record *record)
{
	struct task *task = capture_find_actor(capture, record->task);
	if (!task)
		return;
	task->thread.priority = haiku_priority(record->priority);
	if (task->thread.state != B_THREAD_WAITING && task->thread.state != B_THREAD_SUSPENDED)
		return;

	struct bridge_wakeup wakeup = { .duration_ns = -1 };
	if (record->other != WAKER_UNKNOWN)
		wakeup.waker = &task_or_stand_in(capture, record->other)->thread;
	if (task->thread.state == B_THREAD_WAITING && task_is_wanted(task, WANT_OFFCPU))
		offcpu_end_wait(task, capture->keeper.now, &wakeup);
	task->thread.state = B_THREAD_READY;
	task->state_time = capture->keeper.now;
	CENSUS_TELL(&capture->keeper, WAKEUP, .cpu = cpu, .thread = &task->thread,
		    .wakeup = &wakeup);
}

void scheduling_handle(struct capture *capture, uint32_t cpu, const struct sched_record *record)
{
	census_advance(&capture->keeper, (int64_t)record->time);
	if (record->state == STATE_WOKEN)
		handle_wakeup(capture, cpu, record);
	else
		handle_switch(capture, cpu, record);
}

void scheduling_find_running(struct capture *capture, uint32_t cpu, uint32_t key)
{
	struct task *task = capture_find_actor(capture, key);
	if (!task || task->thread.state == B_THREAD_EXITING ||
	    (task->thread.state == B_THREAD_RUNNING && task->thread.cpu == cpu))
		return;
	task->thread.state = B_THREAD_RUNNING;
	task->thread.cpu = cpu;
	task->state_time = capture->keeper.now;
	CENSUS_TELL(&capture->keeper, THREAD_STATE_FOUND, .thread = &task->thread);
}

bool scheduling_adopt_state(struct capture *capture, struct task *task,
			    const struct task_record *record)
{
	struct thread *thread = &task->thread, before = *thread;
	thread->priority = haiku_priority(record->priority);
	task->state_time = capture->keeper.now;
	if (record->state == STATE_RUNNING) {
		thread->state = B_THREAD_RUNNING;
		thread->cpu = MIN(record->cpu, capture->programs.cpu_count - 1);
	} else if (record->state == STATE_RUNNABLE) {
		thread->state = B_THREAD_READY;
	} else if (record->state == STATE_NEW) {
		thread->state = B_THREAD_SUSPENDED;
	} else {
		block(capture, task, record->state, record->syscall, record->object);
	}

	bool changed = thread->state != before.state || thread->cpu != before.cpu ||
		       thread->wait_object != before.wait_object;
	if (changed && thread->state == B_THREAD_WAITING)
		offcpu_begin_wait(&capture->offcpu, task, capture->keeper.now, 0,
				  task_is_wanted(task, WANT_OFFCPU));
	return changed;
}

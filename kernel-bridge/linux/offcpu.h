// Gives every wait a stack: the one copied at its switch-out, one read while the thread sleeps, or
// for a short wait that of a like wait at the same call site.
#pragma once

#include "kernel-bridge/bridge_event.h"
#include "kernel-bridge/linux/task.h"

struct capture;

struct offcpu {
	ARRAY(uint32_t) sleepers; // keys of tasks that may be waiting without a stack, oldest first
	bool is_reading;
	int64_t credit; // when the budget for reading sleepers will be full again
};

void offcpu_clear(struct offcpu *offcpu);

static inline void offcpu_list_sleeper(struct offcpu *offcpu, struct task *task)
{
	if (!task->is_listed_as_sleeper)
		task->is_listed_as_sleeper = ARRAY_PUSH(&offcpu->sleepers, task->key) == 0;
}

static inline void offcpu_begin_wait(struct offcpu *offcpu, struct task *task, int64_t now,
				     uint32_t site, bool lacks_stack)
{
	task->blocked_at = now;
	task->site = site;
	task->has_stack = false;
	if (lacks_stack)
		offcpu_list_sleeper(offcpu, task);
}

void offcpu_end_wait(struct task *task, int64_t now, struct bridge_wakeup *wakeup);

// Returns false if it must be called again, after an errand that it started.
bool offcpu_handle_stack(struct capture *capture, const struct stack_record *record);

// Has the stacks of the team's waiting threads read, whatever that costs.
void offcpu_need_stacks(struct offcpu *offcpu, const struct team *team);
// Starts to read the stacks of threads that have slept for a while without one.
void offcpu_read_sleepers(struct capture *capture);

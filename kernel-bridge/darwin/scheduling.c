// Switches, wake-ups, and what threads wait for.
#include "kernel-bridge/darwin/apply.h"
#include "kernel-bridge/darwin/calls.h"

#define MACH_DEFAULT 31
#define MACH_KERNEL 64
#define MACH_REAL_TIME 96
#define MACH_TOP 127
#define HAIKU_TOP_OF_USER 20
#define HAIKU_REAL_TIME 100

// As on Linux, ordinary threads get 1 to 20 and real time 100 to 119. The kernel's lie between.
uint8_t kd_haiku_priority(int mach_priority)
{
	int priority = CLAMP(mach_priority, 0, MACH_TOP);
	if (priority <= MACH_DEFAULT)
		return 1 + priority * (B_NORMAL_PRIORITY - 1) / MACH_DEFAULT;
	if (priority < MACH_KERNEL)
		return B_NORMAL_PRIORITY + 1 + (priority - MACH_DEFAULT - 1) * 10 / 32;
	if (priority < MACH_REAL_TIME)
		return HAIKU_TOP_OF_USER + 1 + priority - MACH_KERNEL;
	return HAIKU_REAL_TIME + (priority - MACH_REAL_TIME) * 20 / 32;
}

// An idle thread looks like any other of the kernel's until a record gives it away.
struct kd_task *kd_task_or_stand_in(struct kd_decoder *decoder, uint64_t tid)
{
	struct kd_task *task = kd_find_task(decoder, tid);
	if (LIKELY(task && !(task->thread.flags & PROFILERD_TASK_KERNEL)))
		return task;
	if (!id_map_get_number(&decoder->parser.idle_threads, tid))
		return task ?: &decoder->stranger;
	if (task)
		kd_remove_task(decoder, task);
	return &decoder->idle;
}

static uint16_t block_type(enum profilerd_wait_kind kind)
{
	return kind == PROFILERD_WAIT_FUTEX   ? THREAD_BLOCK_TYPE_USER
	       : kind == PROFILERD_WAIT_SLEEP ? THREAD_BLOCK_TYPE_SNOOZE
					      : THREAD_BLOCK_TYPE_OTHER;
}

static struct wait_entry *find_wait(struct kd_decoder *decoder, const struct kd_task *task,
				    const struct kd_fact *fact)
{
	const struct kd_call *call = &kd_calls[fact->left.call];
	bool is_io = task->open_requests && fact->left.state & KD_STATE_UNINTERRUPTIBLE;
	enum profilerd_wait_kind kind = is_io ? PROFILERD_WAIT_IO : call->kind;
	uint64_t futex = kind == PROFILERD_WAIT_FUTEX ? fact->left.futex % KD_USER_ADDRESS_END : 0;
	// The address of a kernel event tells objects apart, and is never passed on.
	uint64_t event = kind == PROFILERD_WAIT_OTHER ? fact->left.event : 0;
	if (!call->name && !event && !is_io)
		return NULL;

	uint64_t identity = id_mix(id_mix(fact->left.call * 8 + kind, event), futex);
	if (futex)
		identity = id_mix(identity, (uint64_t)task->thread.team->id);
	return wait_table_find(&decoder->waits, identity)
		       ?: wait_table_add(&decoder->waits, identity,
					 &(struct wait_object){ .type = block_type(kind),
								.kind = kind,
								.address = futex,
								.syscall = call->name ?: "",
								.name = "" });
}

struct wait_entry *kd_unseen_wait(struct kd_decoder *decoder)
{
	static const struct wait_object unseen = { .type = THREAD_BLOCK_TYPE_OTHER,
						   .syscall = PROFILERD_UNSEEN_CALL,
						   .name = "" };
	return wait_table_find(&decoder->waits, 0) ?: wait_table_add(&decoder->waits, 0, &unseen);
}

static void block(struct kd_decoder *decoder, struct kd_task *task, struct wait_entry *wait)
{
	wait_entry_hold(&task->wait, wait);
	task->thread.state = B_THREAD_WAITING;
	task->thread.wait_object = wait ? &wait->object : &unknown_wait_object;
	task->blocked_at = decoder->keeper.now;
}

static void leave_cpu(struct kd_decoder *decoder, struct kd_task *task, const struct kd_fact *fact)
{
	task->thread.priority = kd_haiku_priority(fact->left.priority);
	if (fact->left.state & KD_STATE_RUN)
		task->thread.state = B_THREAD_READY;
	else if (UNLIKELY(fact->left.state & KD_STATE_TERMINATING))
		task->thread.state = B_THREAD_EXITING;
	else
		block(decoder, task, find_wait(decoder, task, fact));
}

static void take_cpu(struct kd_task *task, uint32_t cpu)
{
	task->thread.state = B_THREAD_RUNNING;
	task->thread.cpu = cpu;
}

void kd_on_switch(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *previous = kd_task_or_stand_in(decoder, fact->tid);
	struct kd_task *next = kd_task_or_stand_in(decoder, fact->left.next_tid);
	if (!kd_is_stand_in(previous))
		leave_cpu(decoder, previous, fact);
	if (!kd_is_stand_in(next)) {
		take_cpu(next, fact->cpu);
		next->thread.priority = kd_haiku_priority(fact->left.next_priority);
	}
	CENSUS_TELL(&decoder->keeper, SWITCH, .cpu = fact->cpu, .thread = &next->thread,
		    .previous = &previous->thread);
	if (UNLIKELY(previous->thread.state == B_THREAD_EXITING))
		kd_remove_task(decoder, previous);
}

void kd_on_wakeup(struct kd_decoder *decoder, struct kd_fact *fact)
{
	const struct kd_task *waker = fact->woken.waker
					      ? kd_task_or_stand_in(decoder, fact->woken.waker)
					      : &decoder->idle;
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	// A thread can be woken before it has left its CPU. Then it leaves as runnable.
	if (!task ||
	    (task->thread.state != B_THREAD_WAITING && task->thread.state != B_THREAD_SUSPENDED))
		return;
	struct bridge_wakeup wakeup = { .waker = &waker->thread, .duration_ns = -1 };
	if (task->thread.state == B_THREAD_WAITING &&
	    kd_team_is_wanted(decoder, task->thread.team, PROFILERD_OFFCPU_EVENTS))
		kd_end_wait(decoder, task, fact->stack, &wakeup);
	task->thread.state = B_THREAD_READY;
	task->thread.priority = kd_haiku_priority(fact->woken.priority);
	CENSUS_TELL(&decoder->keeper, WAKEUP, .cpu = fact->cpu, .thread = &task->thread,
		    .wakeup = &wakeup);
}

static void tell_state(struct kd_decoder *decoder, const struct kd_task *task)
{
	CENSUS_TELL(&decoder->keeper, THREAD_STATE_FOUND, .cpu = task->thread.cpu,
		    .team = task->thread.team, .thread = &task->thread);
}

// A thread of the kernel's may be the idle one of a CPU that never has anything else to do.
void kd_on_running(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (!task || task->thread.flags & PROFILERD_TASK_KERNEL)
		return;
	take_cpu(task, fact->cpu);
	tell_state(decoder, task);
}

void kd_adopt_state(struct kd_decoder *decoder, struct kd_task *task, uint8_t state)
{
	if (state == task->thread.state ||
	    (state == B_THREAD_READY && task->thread.state == B_THREAD_RUNNING))
		return;
	if (state == B_THREAD_WAITING)
		block(decoder, task, kd_unseen_wait(decoder));
	task->thread.state = state;
	tell_state(decoder, task);
}

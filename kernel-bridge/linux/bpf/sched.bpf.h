// Switches and wake-ups. These hooks run millions of times a second.
#pragma once

#include "kernel-bridge/linux/bpf/offcpu.bpf.h"
#include "kernel-bridge/linux/bpf/wait.bpf.h"

#define WAKER_SLOTS 65536
#define NAPI_SCHEDULED 0x1

const volatile struct per_cpu_offsets per_cpu_offsets = { 0 };

// sched_wakeup comes exactly once for a wait, but a waker can leave that to another CPU. It then
// notes its name here, with the woken task's id in the high half.
__u64 wakers[WAKER_SLOTS] = { 0 };

// Returns the next free slot. Nothing sees it until publish_slot().
static __always_inline struct sched_record *free_slot(struct cpu_state *state, __u32 cpu)
{
	__u64 head = state->sched_head, used = head - *(volatile __u64 *)&state->sched_tail;
	if (used >= sched_ring_slots / 8) {
		if (!state->rang_doorbell)
			ring_doorbell();
		if (used >= sched_ring_slots) {
			count_loss(LOSS_SCHED);
			return NULL;
		}
	}
	__u32 index = cpu * sched_ring_slots + (head & (sched_ring_slots - 1));
	return bpf_map_lookup_elem(&sched_rings, &index);
}

// Release pairs with the daemon's acquire of sched_head: it then sees the whole record.
static __always_inline void publish_slot(struct cpu_state *state)
{
	store_release(&state->sched_head, state->sched_head + 1);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 1);
	struct task_struct *next = ARGUMENT(struct task_struct *, 2);
	__u32 wants = wanted(task);
	if (!((wants | wanted(next)) & WANT_SCHED))
		return 0;
	__u32 cpu = bpf_get_smp_processor_id(), cpu_key = cpu;
	struct cpu_state *cpu_state = bpf_map_lookup_elem(&cpu_states, &cpu_key);
	struct sched_record *record = cpu_state ? free_slot(cpu_state, cpu) : NULL;
	if (!record)
		return 0;

	// A pending signal cancels a sleep by clearing __state after the argument was read.
	bool preempted = ARGUMENT(__u8, 0);
	__u32 kernel_state = ARGUMENT(__u32, 3);
	bool blocks = !preempted && kernel_state && task->__state;
	enum task_state state = blocks ? state_of(task, kernel_state) : STATE_RUNNABLE;
	*record = (struct sched_record){ .task = task->pid,
					 .other = next->pid,
					 .state = state,
					 .syscall = NO_SYSCALL,
					 .priority = task->normal_prio + 1 };

	// No tracepoint tells when a process makes itself undumpable.
	if (wants & WANT_GUARDED)
		record->is_private = !is_dumpable(task);

	bool waits = blocks && state != STATE_DEAD && (wants & WANT_SCHED);
	if (waits && !runs_only_in_kernel(task)) {
		struct pt_regs *registers = user_registers_quickly(task);
		__u32 syscall = current_syscall(registers);
		record->syscall = syscall;
		record->object = wait_object(task, registers, syscall, state, false);
		if (wants & WANT_OFFCPU)
			record->site = call_site(task, registers, syscall);
	}
	record->time = bpf_ktime_get_ns();
	if (waits && (wants & WANT_OFFCPU) &&
	    copy_blocked_stack(context, task, cpu_state, record->site, record->time))
		record->stack_copied = 1;
	cpu_state->running = next->start_time;
	publish_slot(cpu_state);
	return 0;
}

// Whether this softirq is delivering a packet that the task has just sent to its own machine.
static __always_inline bool delivers_own_packet(struct task_struct *task, const char *run_queue)
{
	struct softnet_data *network = (void *)(run_queue + per_cpu_offsets.softnet_data);
	return !runs_only_in_kernel(task) &&
	       (traits_of(current_syscall(user_registers(bpf_get_current_task_btf()))) &
		SYSCALL_SENDS) &&
	       (BPF_CORE_READ(network, backlog.state) & NAPI_SCHEDULED);
}

// `task` is the current one, which an interrupt may have borrowed.
static __always_inline __u32 waker_of(struct task_struct *task)
{
	if (!task->pid)
		return WAKER_INTERRUPT;
	if (!per_cpu_offsets.softnet_data || !bpf_core_field_exists(task->se.cfs_rq))
		return WAKER_UNKNOWN;

	// Kernels without KALLSYMS_ALL cannot name a per-CPU variable to BPF, but the run queue is
	// one that a task leads to.
	const char *run_queue = (void *)read_word(&task->se.cfs_rq->rq);
	__u32 count = preempt_count(task, run_queue + per_cpu_offsets.preempt_count);
	if ((count & HARDIRQ_OR_NMI) ||
	    ((count & SOFTIRQ_SERVING) && !delivers_own_packet(task, run_queue)))
		return WAKER_INTERRUPT;
	return task->pid;
}

static __always_inline void note_waker(struct task_struct *task)
{
	if (wanted(task) & WANT_SCHED)
		wakers[task->pid & (WAKER_SLOTS - 1)] =
			(__u64)task->pid << 32 | waker_of(bpf_get_current_task_btf());
}

// On a recent kernel: only a wake-up that is sent to another CPU pays for a second hook.
SEC("tp_btf/csd_queue_cpu")
int on_remote_call(__u64 *context)
{
	const struct __call_single_node *call = ARGUMENT(void *, 3);
	if (((__u32)read_word(&call->u_flags) & CSD_TYPE_MASK) != CSD_TYPE_TTWU)
		return 0;
	const char *task =
		(const char *)call - bpf_core_field_offset(struct task_struct, wake_entry);
	note_waker(bpf_rdonly_cast(task, bpf_core_type_id_kernel(struct task_struct)));
	return 0;
}

// On any other.
SEC("tp_btf/sched_waking")
int on_waking(__u64 *context)
{
	note_waker(ARGUMENT(struct task_struct *, 0));
	return 0;
}

static __always_inline __u32 take_waker(struct task_struct *task, struct task_struct *current)
{
	__u64 *note = &wakers[task->pid & (WAKER_SLOTS - 1)], noted = *note;
	if (noted >> 32 != (__u32)task->pid)
		return kernel_is_recent ? waker_of(current) : WAKER_UNKNOWN;
	*note = 0;
	return noted;
}

static __always_inline void send_wakeup(struct task_struct *task, __u32 waker)
{
	__u32 cpu = bpf_get_smp_processor_id(), cpu_key = cpu;
	struct cpu_state *cpu_state = bpf_map_lookup_elem(&cpu_states, &cpu_key);
	struct sched_record *record = cpu_state ? free_slot(cpu_state, cpu) : NULL;
	if (!record)
		return;
	*record = (struct sched_record){ .time = bpf_ktime_get_ns(),
					 .task = task->pid,
					 .other = waker,
					 .state = STATE_WOKEN,
					 .priority = task->normal_prio + 1 };
	publish_slot(cpu_state);
}

// A task that is woken on this CPU leads to the current one without a call.
static __always_inline struct task_struct *current_task(struct task_struct *woken)
{
	if (bpf_core_field_exists(woken->se.cfs_rq)) {
		struct rq *run_queue = woken->se.cfs_rq->rq;
		if (run_queue->cpu == bpf_get_smp_processor_id())
			return run_queue->curr;
	}
	return bpf_get_current_task_btf();
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(__u64 *context)
{
	// A task that wakes itself was not waiting; and only then are interrupts enabled here.
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	if (!(wanted(task) & WANT_SCHED))
		return 0;
	struct task_struct *current = current_task(task);
	if (task != current)
		send_wakeup(task, take_waker(task, current));
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_first_wakeup(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	if (wanted(task) & WANT_SCHED)
		send_wakeup(task, bpf_get_current_task_btf()->pid);
	return 0;
}

// Copies stacks, for the daemon to unwind: at a sample, at a switch, or from a sleeping thread.
#pragma once

#include "kernel-bridge/linux/bpf/output.bpf.h"
#include "kernel-bridge/linux/bpf/owner.bpf.h"
#include "kernel-bridge/linux/bpf/quota.bpf.h"
#include "kernel-bridge/linux/bpf/stack_plan.bpf.h"

#define CODE_BEFORE_PC 32 // bytes

// On some kernels the sampling interrupt can deadlock if it reads user memory.
const volatile bool samples_can_copy = true;
__u64 sample_period_ns = 0;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_scratch);
} sleeper_stack SEC(".maps");

// There is none at the end of an exit, nor in an exec between the old program and the new.
static __always_inline bool has_user_stack(struct task_struct *task)
{
	struct mm_struct *mm = task->mm;
	return !runs_only_in_kernel(task) && mm && mm->end_code;
}

static __always_inline void describe_stack(struct stack_record *record, struct task_struct *task,
					   const struct stack_plan *plan, long kernel_bytes)
{
	struct pt_regs *registers = user_registers(task);
	record->header.task = task->pid;
	record->period_ns = sample_period_ns;
	record->kernel_frames = kernel_bytes > 0 ? (__u64)kernel_bytes / sizeof(__u64) : 0;
	record->user_frames = 0;
	record->has_user_stack = has_user_stack(task);
	read_owner(&record->owner, task);
	copy_registers(record->copy.registers, registers);
	__builtin_memcpy(record->copy.segments, plan->segments, sizeof(plan->segments));
	record->copy.go = plan->go;
	record->copy.page_count = plan->page_count;
	record->copy.flags = plan->flags |
			     (current_syscall(registers) != NO_SYSCALL ? STACK_IN_SYSCALL : 0) |
			     (is_32_bit(registers) ? STACK_32_BIT : 0);
}

static __always_inline void copy_code(struct stack_copy *copy, __u64 pc)
{
	// Generated code can begin at the start of its mapping.
	copy->code_address =
		pc % STACK_PAGE_SIZE < CODE_BEFORE_PC ? PAGE_START(pc) : pc - CODE_BEFORE_PC;
	if (bpf_probe_read_user(copy->code, sizeof(copy->code), (void *)copy->code_address) == 0)
		copy->flags |= STACK_HAS_CODE;
}

// Sends the current task's stack. Samples keep the last part of the ring for themselves.
static __always_inline bool send_stack(void *context, struct task_struct *task,
				       const struct stack_plan *plan, enum record_type type)
{
	void *ring = ring_with_room(RING_STACKS, type == RECORD_SAMPLE ? 8 : 4);
	if (!ring)
		return false;
	// The verifier wants a whole page after any piece. The spare one is never touched.
	struct bpf_dynptr space;
	bpf_ringbuf_reserve_dynptr(
		ring, sizeof(struct stack_record) + (plan->page_count + 1) * STACK_PAGE_SIZE, 0,
		&space);
	struct stack_record *record = bpf_dynptr_data(&space, 0, sizeof(*record));
	if (!record) {
		bpf_ringbuf_discard_dynptr(&space, BPF_RB_NO_WAKEUP);
		return false;
	}
	record->header.time = bpf_ktime_get_ns();
	record->header.type = type;
	// Even with no frame to give, the kernel's walk would clear a kilobyte.
	bool is_in_kernel = type != RECORD_SAMPLE || (__s64)SAMPLED_PC(context) < 0;
	describe_stack(record, task, plan,
		       is_in_kernel
			       ? bpf_get_stack(context, record->frames, sizeof(record->frames), 0)
			       : 0);
	if (type == RECORD_SAMPLE && !samples_can_copy) {
		long bytes = bpf_get_stack(context, record->copy.registers,
					   sizeof(record->copy.registers), BPF_F_USER_STACK);
		record->user_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
	}

	if (type == RECORD_SAMPLE && plan->page_count)
		copy_code(&record->copy, USER_PC(user_registers(task)));

	// A page that is not resident is a hole, not the end of the stack.
	record->copy.resident = 0;
	for (__u32 i = 0; i < STACK_MAX_PAGES && i < record->copy.page_count; i++) {
		struct stack_piece piece = piece_of(plan, i);
		void *place = bpf_dynptr_data(&space,
					      sizeof(*record) + i * STACK_PAGE_SIZE +
						      piece.address % STACK_PAGE_SIZE,
					      STACK_PAGE_SIZE);
		if (!place)
			break;
		__u64 failed = bpf_probe_read_user(place, (piece.size - 1) % STACK_PAGE_SIZE + 1,
						   (void *)piece.address);
		record->copy.resident |= (~failed >> 63) << i;
	}
	bpf_ringbuf_submit_dynptr(&space, BPF_RB_NO_WAKEUP);
	return true;
}

// Some kernels leave switches out. The thread would seem to wait for as long as it then runs.
static __always_inline void check_who_runs(struct task_struct *task)
{
	struct cpu_state *cpu_state = this_cpu_state();
	struct record record = { .task = task->pid, .type = RECORD_RUNNING };
	if (cpu_state && task->start_time != cpu_state->running &&
	    send_event(&record, sizeof(record), LOSS_SCHED))
		cpu_state->running = task->start_time;
}

SEC("perf_event")
int on_sample(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 wants = task->pid ? wanted(task) : 0;
	if (wants & WANT_SCHED)
		check_who_runs(task);
	if (!(wants & WANT_SAMPLES))
		return 0;
	struct stack_plan plan = { 0 };
	if (samples_can_copy && has_user_stack(task))
		plan_stack(&plan, task);
	plan.page_count = charge_quota(plan.page_count);
	if (!send_stack(context, task, &plan, RECORD_SAMPLE))
		count_loss(LOSS_SAMPLES);
	return 0;
}

// Runs for one thread. The record gets a time only if the thread slept all the while.
SEC("iter.s/task")
int read_sleeper(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	__u32 only = 0;
	struct stack_scratch *scratch = bpf_map_lookup_elem(&sleeper_stack, &only);
	if (!task || !scratch)
		return 0;
	__u64 time = bpf_ktime_get_ns(), switches = task->nvcsw + task->nivcsw;
	if (!task->__state || BPF_CORE_READ_BITFIELD(task, on_cpu))
		return 0;

	struct stack_record *record = &scratch->record;
	struct stack_plan plan = { 0 };
	if (has_user_stack(task))
		plan_stack_of(&plan, task, true);
	describe_stack(record, task, &plan,
		       bpf_get_task_stack(task, record->frames, sizeof(record->frames), 0));
	record->copy.resident = 0;
	for (__u32 i = 0; i < STACK_MAX_PAGES && i < record->copy.page_count; i++) {
		__u64 failed = bpf_copy_from_user_task(
			scratch->pages[i], STACK_PAGE_SIZE,
			(void *)PAGE_START(piece_of(&plan, i).address), task, 0);
		record->copy.resident |= (~failed >> 63) << i;
	}
	record->header.type = RECORD_BLOCKED_STACK;
	if (!BPF_CORE_READ_BITFIELD(task, on_cpu) && switches == task->nvcsw + task->nivcsw)
		record->header.time = time;
	return 0;
}

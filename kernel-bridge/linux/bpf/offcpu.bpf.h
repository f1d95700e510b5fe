// Chooses the waits whose stacks are copied. That happens under the run-queue lock, so each call
// site, thread and CPU has a budget. The daemon lets a like wait stand for one that was left out,
// and reads the stack of any that goes on for long.
#pragma once

#include "kernel-bridge/linux/bpf/stack.bpf.h"

#define SITE_WORDS 32
#define CODE_NEARBY (64 << 20)
#define STACK_NEARBY (1 << 20)
#define CREDIT_SLOTS 16384

// A copy uses up this much of a budget, which refills with time and can be overdrawn by a burst.
#define SITE_COST_NS 10000000
#define SITE_BURST_NS (8 * SITE_COST_NS)
#define THREAD_COST_NS 1000000
#define THREAD_BURST_NS (64 * THREAD_COST_NS)
#define CPU_COST_NS 150000
#define CPU_PAGE_COST_NS 30000
#define CPU_BURST_NS 400000000

// When each budget will be full again. Those that share a slot share a budget.
__u64 site_credits[CREDIT_SLOTS] = { 0 };
__u64 thread_credits[CREDIT_SLOTS] = { 0 };

// Hashes the place of the wait, and the nearest stack words that look like return addresses.
static __always_inline __u32 call_site(struct task_struct *task, struct pt_regs *registers,
				       __u32 syscall)
{
	// The words would take half of the stack that a program may have.
	__u64 *words = (__u64 *)scratch_for(SCRATCH_SWITCH);
	if (!words || !has_user_stack(task))
		return 0;
	__u64 sp = USER_SP(registers), pc = USER_PC(registers);
	__u64 code_start = task->mm->start_code, code_size = task->mm->end_code - code_start;
	bpf_probe_read_user(words, SITE_WORDS * sizeof(*words), (void *)sp);

	__u64 callers = 0;
	for (int i = 0; i < SITE_WORDS; i++) {
		__u64 word = words[i];
		__u64 in_library = mask_if_below(word - pc + CODE_NEARBY, 2 * CODE_NEARBY) &
				   ~mask_if_below(word - sp + STACK_NEARBY, 2 * STACK_NEARBY);
		callers = 3 * callers +
			  (word & (in_library | mask_if_below(word - code_start, code_size)));
	}
	return mix(0, callers) << 16 | (mix(mix(sp, syscall), pc) & 0xffff);
}

static __always_inline void spend(__u64 *credit, __u64 now, __u64 cost_ns)
{
	*credit = (*credit > now ? *credit : now) + cost_ns;
}

static __always_inline bool copy_blocked_stack(void *context, struct task_struct *task,
					       struct cpu_state *cpu, __u32 site, __u64 now)
{
	__u64 *site_credit = &site_credits[mix(task->pid, (__u64)site << 32) & (CREDIT_SLOTS - 1)];
	__u64 *thread_credit = &thread_credits[task->pid & (CREDIT_SLOTS - 1)];
	if (*site_credit > now + SITE_BURST_NS || *thread_credit > now + THREAD_BURST_NS ||
	    cpu->offcpu_credit > now + CPU_BURST_NS)
		return false;

	struct stack_plan plan = { 0 };
	if (has_user_stack(task))
		plan_stack(&plan, task);
	plan.page_count = charge_quota(plan.page_count);
	// At random, so as not to pick the same turn of a loop each time.
	spend(site_credit, now, SITE_COST_NS / 2 + bpf_get_prandom_u32() % SITE_COST_NS);
	spend(thread_credit, now, THREAD_COST_NS);
	spend(&cpu->offcpu_credit, now, CPU_COST_NS + (__u64)plan.page_count * CPU_PAGE_COST_NS);
	return send_stack(context, task, &plan, RECORD_BLOCKED_STACK);
}

// Chooses the pages of user memory that hold a thread's frames. They can lie on several stacks:
// an alternate signal stack, the thread's own, and a goroutine's.
#pragma once

#include "kernel-bridge/linux/bpf/arch.bpf.h"

#define UNKNOWN_STACK_BYTES (16 * STACK_PAGE_SIZE)
#define LARGEST_LIKELY_STACK (64 << 20)
#define PAGE_START(address) ((address) & ~(__u64)(STACK_PAGE_SIZE - 1))
#define SIGNAL_FRAME_MAX_BYTES 16384

// Go gives each of its threads a signal stack of this size, so other threads cost one comparison.
#define GO_SIGNAL_STACK_BYTES 32768
#define GO_THREAD_MAX_BYTES 512
// Where runtime.m has `curg`: up to Go 1.24 the second of these words, since then the first.
#define GO_CURRENT_GOROUTINE 184
#define GO_LINK 88 // in runtime.g

struct stack_plan {
	struct stack_segment segments[STACK_SEGMENTS];
	struct stack_go_thread go;
	__u32 page_count;
	__u32 flags;
};

// The start of Go's runtime.g.
struct goroutine {
	__u64 low, high, unused[4], thread, sp, pc;
};

struct signal_search {
	struct task_struct *task;
	__u64 context; // the next place to try
	__u64 interrupted_sp;
};

// All ones if `value` is below `limit`, else 0. A branch here would multiply the verifier's paths.
static __always_inline __u64 mask_if_below(__u64 value, __u64 limit)
{
	__u64 difference = (value >> 1) - (limit >> 1);
	barrier_var(difference);
	return (__s64)difference >> 63;
}

static __always_inline __u64 lesser(__u64 a, __u64 b)
{
	__u64 difference = a - b;
	barrier_var(difference);
	return b + (difference & (__s64)difference >> 63);
}

// Gives zeros on failure. Only a program that can sleep may read another task.
static __always_inline void read_user(void *out, __u32 size, __u64 address,
				      struct task_struct *task, bool is_other_task)
{
	if (address < STACK_PAGE_SIZE) // a fault would cost as much as the whole sample
		__builtin_memset(out, 0, size);
	else if (is_other_task)
		bpf_copy_from_user_task(out, size, (void *)address, task, 0);
	else
		bpf_probe_read_user(out, size, (void *)address);
}

static __always_inline long try_signal_context(struct signal_search *search, bool is_other_task)
{
	struct task_struct *task = search->task;
	__u64 stack[3]; // uc_stack: its address, flags and size
	read_user(stack, sizeof(stack), search->context + 2 * sizeof(__u64), task, is_other_task);
	if (stack[0] != task->sas_ss_sp || stack[2] != task->sas_ss_size) {
		search->context -= SIGNAL_CONTEXT_ALIGNMENT;
		return 0;
	}
	read_user(stack, sizeof(*stack), search->context + SIGNAL_CONTEXT_SP, task, is_other_task);
	search->interrupted_sp = stack[0];
	return 1;
}

static long try_own_signal_context(__u32 turn, struct signal_search *search)
{
	return try_signal_context(search, false);
}

static long try_other_signal_context(__u32 turn, struct signal_search *search)
{
	return try_signal_context(search, true);
}

// The first handler's ucontext_t lies below the processor's vector state, whose size varies.
static __always_inline __u64 find_interrupted_sp(struct task_struct *task, __u64 top,
						 bool is_other_task)
{
	struct signal_search search = { .task = task, .context = top & -SIGNAL_CONTEXT_ALIGNMENT };
	search.context -= SIGNAL_FRAME_MIN_BYTES;
	bpf_loop(SIGNAL_FRAME_MAX_BYTES / SIGNAL_CONTEXT_ALIGNMENT,
		 is_other_task ? try_other_signal_context : try_own_signal_context, &search, 0);
	return search.interrupted_sp;
}

// Where a stack that Go did not make ends, or a guess.
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
	__u64 main_top = task->mm->start_stack, thread_top = THREAD_POINTER(task);
	if (main_top - sp < LARGEST_LIKELY_STACK)
		return main_top + sizeof(__u64);
	if (thread_top - sp < LARGEST_LIKELY_STACK)
		return thread_top;
	return sp + UNKNOWN_STACK_BYTES;
}

static __always_inline void add_segment(struct stack_plan *plan, __u32 index, __u64 sp, __u64 top)
{
	__u64 start = sp - RED_ZONE;
	__u64 room = PAGE_START(start) + (STACK_MAX_PAGES - plan->page_count) * STACK_PAGE_SIZE;
	__u64 end = lesser(top, room), size = end - lesser(start, end);
	__u64 pages = (end - PAGE_START(start) + STACK_PAGE_SIZE - 1) / STACK_PAGE_SIZE;
	plan->segments[index] = (struct stack_segment){ start, size, plan->page_count };
	plan->page_count += pages;
}

// Goes from any runtime.g to its thread's first, which stands for the system stack.
static __always_inline bool find_system_goroutine(struct goroutine *g, __u64 address,
						  struct task_struct *task, bool is_other_task)
{
	read_user(g, sizeof(*g), address, task, is_other_task);
	__u64 thread = g->thread;
	read_user(&address, sizeof(address), thread, task, is_other_task);
	read_user(g, sizeof(*g), address, task, is_other_task);
	return thread && g->thread == thread;
}

// The link register follows a word that is 0, unless this release of Go has dropped that word.
static __always_inline void read_go_link(__u64 *link, __u64 goroutine, struct task_struct *task,
					 bool is_other_task)
{
#ifdef __TARGET_ARCH_arm64
	read_user(link, sizeof(*link), goroutine + GO_LINK, task, is_other_task);
	if (!*link)
		read_user(link, sizeof(*link), goroutine + GO_LINK + 8, task, is_other_task);
#endif
}

// Returns false unless this is one of Go's threads.
static __always_inline bool plan_go_stacks(struct stack_plan *plan, __u64 sp,
					   struct task_struct *task, bool is_other_task)
{
	// Assembly and C code reuse the register, and C code can move the thread-local variable.
	struct goroutine g;
	__u64 running, current[2];
	read_user(&running, sizeof(running), THREAD_POINTER(task) + GO_THREAD_LOCAL, task,
		  is_other_task);
	if (!find_system_goroutine(&g, running, task, is_other_task)) {
		running = GO_REGISTER(user_registers(task));
		if (!find_system_goroutine(&g, running, task, is_other_task))
			return false;
	}
	plan->flags = STACK_IS_GO;
	plan->go.system_sp = g.sp;
	__u64 thread = g.thread, system_top = g.high;
	bool has_c_code = THREAD_POINTER(task) - thread > GO_THREAD_MAX_BYTES;

	read_user(current, sizeof(current), thread + GO_CURRENT_GOROUTINE, task, is_other_task);
	__u64 goroutine = current[1];
	read_user(&g, sizeof(g), goroutine, task, is_other_task);
	if (g.thread != thread)
		read_user(&g, sizeof(g), goroutine = current[0], task, is_other_task);
	if (g.thread == thread) {
		plan->go = (struct stack_go_thread){ g.low, g.high, g.sp, g.pc,
						     .system_sp = plan->go.system_sp };
		read_go_link(&plan->go.link, goroutine, task, is_other_task);
	}
	__u64 size = plan->go.high - plan->go.low;
	if (sp - plan->go.low < size) {
		add_segment(plan, 1, sp, g.high);
		if (has_c_code) // which may have called the goroutine
			add_segment(plan, 2, plan->go.system_sp,
				    stack_top(task, plan->go.system_sp));
		return true;
	}
	add_segment(plan, 1, sp, has_c_code ? stack_top(task, sp) : system_top);
	// To call the vDSO, a goroutine borrows the system stack and leaves no note of its own
	// place.
	__u64 goroutine_sp = g.high - (size < UNKNOWN_STACK_BYTES ? size : UNKNOWN_STACK_BYTES);
	if (running != current[0] && running != current[1] && g.sp - g.low < size)
		goroutine_sp = g.sp;
	if (size)
		add_segment(plan, 2, goroutine_sp, g.high);
	return true;
}

// Fills a zeroed plan.
static __always_inline void plan_stack_of(struct stack_plan *plan, struct task_struct *task,
					  bool is_other_task)
{
	__u64 sp = USER_SP(user_registers(task));
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		__u64 top = task->sas_ss_sp + task->sas_ss_size;
		add_segment(plan, 0, sp, top);
		sp = find_interrupted_sp(task, top, is_other_task);
	}
	if (sp && (task->sas_ss_size != GO_SIGNAL_STACK_BYTES ||
		   !plan_go_stacks(plan, sp, task, is_other_task)))
		add_segment(plan, 1, sp, stack_top(task, sp));
}

static __always_inline void plan_stack(struct stack_plan *plan, struct task_struct *task)
{
	plan_stack_of(plan, task, false);
}

// The bytes in use within one page of the copy.
struct stack_piece {
	__u64 address, size;
};

static __always_inline struct stack_piece piece_of(const struct stack_plan *plan, __u32 page)
{
	__u64 start = 0, end = 0, page_start = 0;
	for (int i = 0; i < STACK_SEGMENTS; i++) {
		const struct stack_segment *segment = &plan->segments[i];
		__u64 address = PAGE_START(segment->address) +
				((__u64)page - segment->first_page) * STACK_PAGE_SIZE;
		__u64 segment_end = segment->address + segment->size;
		__u64 holds = mask_if_below(2 * (address - PAGE_START(segment->address)),
					    2 * (segment_end - PAGE_START(segment->address)));
		page_start |= address & holds;
		start |= segment->address & holds;
		end |= segment_end & holds;
	}
	start += page_start - lesser(start, page_start);
	return (struct stack_piece){ start, lesser(end, page_start + STACK_PAGE_SIZE) - start };
}

// A task's saved user registers, on x86-64 and arm64.
#pragma once

#include "kernel-bridge/linux/bpf/kernel.bpf.h"
#include "kernel-bridge/linux/bpf/records.h"

static __always_inline struct pt_regs *user_registers(struct task_struct *task)
{
	return (struct pt_regs *)bpf_task_pt_regs(task);
}

// Where the registers lie in every task's kernel stack, once a hook has asked.
__u64 registers_offset = 0;

// For the hot hooks, which save a call.
static __always_inline struct pt_regs *user_registers_quickly(struct task_struct *task)
{
	if (!kernel_is_recent)
		return user_registers(task);
	__u64 stack = read_word(&task->stack);
	if (!registers_offset) {
		struct pt_regs *registers = user_registers(task);
		__u64 address = 0;
		bpf_probe_read_kernel(&address, sizeof(address), &registers);
		registers_offset = address - stack;
	}
	return bpf_rdonly_cast((void *)(stack + registers_offset),
			       bpf_core_type_id_kernel(struct pt_regs));
}

#ifdef __TARGET_ARCH_x86

#define RED_ZONE 128
#define USER_SP(registers) ((registers)->sp)
#define USER_PC(registers) ((registers)->ip)
#define SYSCALL_NUMBER(registers) ((registers)->orig_ax)
#define SYSCALL_ARGUMENT(registers) ((registers)->di)
#define THREAD_POINTER(task) ((task)->thread.fsbase)
#define GO_REGISTER(registers) ((registers)->r14) // and thread-local word, that hold the runtime.g
#define GO_THREAD_LOCAL (-8)
#define SAMPLED_PC(context) (((__u64 *)(context))[16]) // in a bpf_perf_event_data
#define SIGNAL_FRAME_MIN_BYTES 960
#define SIGNAL_CONTEXT_ALIGNMENT 64
#define SIGNAL_CONTEXT_SP 160 // in a ucontext_t

// The code segment follows `ip` in the frame that the processor pushes; its type varies.
static __always_inline bool is_32_bit(struct pt_regs *registers)
{
	__u16 code_segment = 0;
	if (registers->sp >> 32)
		return false;
	bpf_probe_read_kernel(&code_segment, sizeof(code_segment), &registers->ip + 1);
	return code_segment == 0x23;
}

static __always_inline void copy_registers(__u64 *out, struct pt_regs *in)
{
	out[0] = in->ax, out[1] = in->dx, out[2] = in->cx, out[3] = in->bx;
	out[4] = in->si, out[5] = in->di, out[6] = in->bp, out[7] = in->sp;
	out[8] = in->r8, out[9] = in->r9, out[10] = in->r10, out[11] = in->r11;
	out[12] = in->r12, out[13] = in->r13, out[14] = in->r14, out[15] = in->r15;
	out[16] = in->ip;
}

// x86 keeps stores in order.
static __always_inline void store_release(__u64 *place, __u64 value)
{
	asm volatile("" ::: "memory");
	*(volatile __u64 *)place = value;
}

static __always_inline __u32 preempt_count(struct task_struct *task, const char *per_cpu_place)
{
	return read_word(per_cpu_place);
}

#else

#define RED_ZONE 0
#define USER_SP(registers) ((registers)->sp)
#define USER_PC(registers) ((registers)->pc)
#define SYSCALL_NUMBER(registers) ((__u32)(registers)->syscallno)
#define SYSCALL_ARGUMENT(registers) ((registers)->orig_x0)
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)
#define GO_REGISTER(registers) ((registers)->regs[28])
#define GO_THREAD_LOCAL 16
#define SAMPLED_PC(context) (((__u64 *)(context))[32])
#define SIGNAL_FRAME_MIN_BYTES 4560
#define SIGNAL_CONTEXT_ALIGNMENT 16
#define SIGNAL_CONTEXT_SP 432

static __always_inline bool is_32_bit(struct pt_regs *registers)
{
	return registers->pstate & 0x10;
}

static __always_inline void copy_registers(__u64 *out, struct pt_regs *in)
{
	bpf_probe_read_kernel(out, STACK_REGISTERS * sizeof(*out), in->regs); // then sp and pc
}

static __always_inline void store_release(__u64 *place, __u64 value)
{
	__sync_lock_test_and_set(place, value); // an exchange, which orders everything
}

static __always_inline __u32 preempt_count(struct task_struct *task, const char *per_cpu_place)
{
	return task->thread_info.preempt_count;
}

#endif

// Returns NO_SYSCALL in a fault or an interrupt, and for the numbers of a 32-bit process.
static __always_inline __u32 current_syscall(struct pt_regs *registers)
{
	__u64 number = SYSCALL_NUMBER(registers);
	return number < NO_SYSCALL && !is_32_bit(registers) ? number : NO_SYSCALL;
}

static __always_inline bool runs_only_in_kernel(struct task_struct *task)
{
	return task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER);
}

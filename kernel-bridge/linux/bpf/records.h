// What the BPF programs and the daemon share. Task ids here are the kernel's global ones, which
// cost nothing to read; only a task_record also carries the ids of the daemon's pid namespace.
#pragma once

#include <linux/types.h>

#include "kernel-bridge/linux/unwind/stack_copy.h"

#define PID_LIMIT (1 << 22)
#define SYSCALL_LIMIT 1024
#define NO_SYSCALL (SYSCALL_LIMIT - 1)
#define COMM_SIZE 16
#define ARGS_MAX 32768
#define CGROUP_MAX_DEPTH 32
#define CGROUP_CHAIN_MAX 2048
#define KERNEL_FRAMES_MAX 127
#define FILE_NAME_SLOTS 4096
#define FILE_PATH_MAX 512

// What subscribers want of a process. One byte a process, so that the check is one load.
enum {
	WANT_IMAGES = 0x01,
	WANT_SAMPLES = 0x02,
	WANT_SCHED = 0x04,
	WANT_IO = 0x08,
	WANT_OFFCPU = 0x10,
	WANT_SNAPSHOTS = 0x20,
	WANT_GUARDED = 0x40, // as BRIDGE_GUARDED
	WANT_UNMETERED = 0x80,
};

// Keys of the `watched` map are a cgroup's id, or this plus a uid.
#define WATCHED_USER (1ULL << 63)

enum loss_kind {
	LOSS_TASKS,
	LOSS_SCHED,
	LOSS_IO,
	LOSS_SAMPLES,
	LOSS_KINDS,
};

struct loss {
	__u64 count;
	__u64 first_time; // of the losses that the daemon has not seen; it sets this to 0
};

// Each side writes cache lines of its own.
struct cpu_state {
	__u64 sched_head;
	__u64 offcpu_credit;
	__u64 rang_doorbell; // cleared by the daemon
	__u64 was_hotplugged; // cleared by the daemon
	__u64 running; // the start time, which outlasts an exec, of the task last given the CPU
	__u64 kernel_padding[3];
	__u64 sched_tail;
	__u64 daemon_padding[7];
	struct loss losses[LOSS_KINDS];
};

enum ring_kind {
	RING_EVENTS,
	RING_STACKS,
	RING_KINDS,
};

// Room to build a long record in. A program can be preempted by another but not by itself, so each
// has a buffer of its own on each CPU.
enum scratch_user {
	SCRATCH_FORK,
	SCRATCH_EXEC,
	SCRATCH_MOVE,
	SCRATCH_SWITCH,
	SCRATCH_USERS,
};

// What a system call's first argument is, and whether the call can deliver a packet.
enum {
	SYSCALL_TAKES_FD = 0x1,
	SYSCALL_TAKES_FUTEX = 0x2,
	SYSCALL_SENDS = 0x4,
};

enum task_state {
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_SLEEPING,
	STATE_UNINTERRUPTIBLE,
	STATE_IO_WAIT,
	STATE_STOPPED,
	STATE_NEW,
	STATE_DEAD,
	STATE_WOKEN, // marks a sched_record as a wake-up
};

// Wakers that are not a task's id.
#define WAKER_INTERRUPT 0
#define WAKER_UNKNOWN 0xffffffffU

// A switch from `task` to `other`, or the wake-up of `task` by `other`.
struct sched_record {
	__u64 time;
	__u64 object; // a futex's address or a file_record's key
	__u32 task;
	__u32 other;
	__u32 site; // tells the call sites of one thread's waits apart; the low half is coarser
	__u16 syscall : 14;
	__u16 is_private : 1; // not dumpable; read only with WANT_GUARDED
	__u16 stack_copied : 1;
	__u8 state;
	__u8 priority; // the kernel's plus 1, in every record
};

// All other records begin with this.
struct record {
	__u64 time;
	__u32 task;
	__u16 type;
	__u16 size; // for a scan, whose records lie back to back; a multiple of 8
};

enum record_type {
	RECORD_FORK, // task_record
	RECORD_EXEC,
	RECORD_EXIT,
	RECORD_RENAME,
	RECORD_MOVE,
	RECORD_FOUND, // by a scan
	RECORD_RUNNING, // just the header: the task got its CPU by a switch that was not reported
	RECORD_COUNTERS, // counters_record
	RECORD_FILE, // file_record
	RECORD_SAMPLE, // stack_record
	RECORD_BLOCKED_STACK,
	RECORD_IO_SUBMIT, // io_record
	RECORD_IO_ISSUE,
	RECORD_IO_REQUEUE,
	RECORD_IO_COMPLETE,
};

struct task_owner {
	__u64 capabilities;
	__u32 uid, gid;
	__u32 is_private; // not dumpable, or its ids differ among themselves
	__u32 padding;
};

enum {
	TASK_IS_KERNEL = 0x1,
	TASK_IS_EXITING = 0x2,
	TASK_DESCRIBES_PROCESS = 0x4, // has the cgroup chain, and but for RECORD_MOVE the arguments
	TASK_IS_IN_EXEC = 0x8,
};

struct task_record {
	struct record header;
	__u32 process; // global
	__u32 creator; // global: the process that forked it, or for a scan its parent
	__u32 previous_task; // global: who called exec
	__s32 tid, pid, parent_pid; // 0 if outside the daemon's namespace
	__s32 inner_pid;
	__s32 exit_status; // as from wait()
	__u64 start_time;
	__u64 executable_pages;
	__u64 code_start; // of the main program
	__u64 exec_count;
	__u64 object;
	struct task_owner owner;
	__u32 cpu;
	__u16 syscall;
	__u8 state, priority;
	__u16 flags;
	__u16 wants; // of this process alone
	__u16 cgroup_size, args_size;
	char name[COMM_SIZE];
	// Then the cgroup chain, leaf first and without the root: each an 8-byte id and a name with
	// its NUL. Then the arguments.
};

struct counters_record {
	struct record header;
	__u64 user_ticks_ns, system_ticks_ns, run_ns; // the first two are sampled, the last exact
	__u64 ended_user_ticks_ns, ended_system_ticks_ns, ended_run_ns, ended_major_faults;
	__u64 runnable_ns, voluntary_switches, involuntary_switches;
	__u64 read_bytes, write_bytes, major_faults;
	__s64 resident_pages;
	__u8 state, policy, priority, base_priority;
	__u8 has_io_bytes, has_runnable_time, is_frozen, padding;
};

// Names the file behind a key, whenever the key takes its slot among FILE_NAME_SLOTS.
struct file_record {
	struct record header;
	__u64 key;
	__u64 inode;
	__u16 mode;
	__u16 family, protocol, local_port, remote_port; // of a socket; ports in host order
	__u16 path_size;
	__u8 local_address[16], remote_address[16];
	__u32 padding;
	// Then the components of the path, last first, each with its NUL.
};

struct stack_record {
	struct record header;
	struct task_owner owner;
	__u64 period_ns;
	__u16 kernel_frames;
	__u16 user_frames; // walked by the kernel, in place of the registers, if it cannot copy
	__u32 has_user_stack;
	__u64 frames[KERNEL_FRAMES_MAX];
	struct stack_copy copy;
};

// Where a sleeping thread's stack is read to.
struct stack_scratch {
	struct stack_record record;
	__u8 pages[STACK_MAX_PAGES][STACK_PAGE_SIZE];
};

// These have the values of their namesakes in profilerd_records.h, which needs the C library.
enum {
	IO_READ,
	IO_WRITE,
	IO_FLUSH,
	IO_DISCARD
};
enum {
	IO_WRITEBACK = 0x1,
	IO_METADATA = 0x2,
	IO_READAHEAD = 0x4,
	IO_SYNC = 0x8
};

struct io_record {
	struct record header;
	__u64 request, bio; // kernel addresses, which never leave the daemon
	__u64 sector;
	__u32 bytes;
	__u32 device;
	__u16 operation;
	__u16 flags;
	__u8 failed, is_last;
	__u16 flushes; // that a submitted bio asks for, before and after it
	char device_name[32];
};

// What a scan of all tasks reports.
enum {
	SCAN_EVERY_TASK = 0x1, // with arguments and cgroups
	SCAN_WANTED_TASKS = 0x2,
	SCAN_WANTED_PROCESSES = 0x4,
	SCAN_COUNTERS = 0x8,
};

// Where per-CPU variables lie, counted from the CPU's run queue.
struct per_cpu_offsets {
	__s64 preempt_count, softnet_data;
};

// The lives of processes and threads, and the scan that finds those already alive.
#pragma once

#include "kernel-bridge/linux/bpf/owner.bpf.h"
#include "kernel-bridge/linux/bpf/wait.bpf.h"

#define PID_NAMESPACE_MAX_DEPTH 33
#define PROGRAM_SLOTS 1024
// An iterator's buffer holds 32 KiB for each task.
#define SCAN_ARGS_MAX (ARGS_MAX - 2 * CGROUP_CHAIN_MAX)

const volatile __u32 daemon_pid_namespace = 0;
__u32 scan_mode = 0;
__u64 new_program_time = 0;
__u64 known_programs[PROGRAM_SLOTS] = { 0 };

// What is wanted of processes that enter a cgroup or become a user's.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, __u8);
} watched SEC(".maps");

static __always_inline void want_if_watched(__u32 process, __u64 key)
{
	__u8 *wants = bpf_map_lookup_elem(&watched, &key);
	if (wants)
		wanted_by_process[process & (PID_LIMIT - 1)] |= *wants;
}

// Returns a struct pid's number in the daemon's namespace, or 0. A global function is verified
// once.
__attribute__((noinline)) int local_pid(__u64 pid_address)
{
	struct pid *pid = (struct pid *)pid_address;
	__u32 level = BPF_CORE_READ(pid, level);
	for (__u32 i = 0; i < PID_NAMESPACE_MAX_DEPTH && i <= level; i++) {
		struct upid *number = &pid->numbers[0] + i;
		if (BPF_CORE_READ(number, ns, ns.inum) == daemon_pid_namespace)
			return BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline void describe_task(struct task_record *record, struct task_struct *task,
					  enum record_type type)
{
	*record = (struct task_record){
		.header = { .task = task->pid, .type = type },
		.process = task->tgid,
		.creator = task->real_parent->tgid,
		.start_time = task->start_time,
		.code_start = task->mm->start_code,
		.exec_count = task->self_exec_id,
		.cpu = task->thread_info.cpu,
		.priority = task->normal_prio + 1,
		.flags = (task->flags & PF_KTHREAD ? TASK_IS_KERNEL : 0) |
			 (BPF_CORE_READ_BITFIELD(task, in_execve) ? TASK_IS_IN_EXEC : 0) |
			 (task->flags & PF_EXITING ? TASK_IS_EXITING : 0),
	};
	struct pid *process = BPF_CORE_READ(task, group_leader, thread_pid);
	struct upid *innermost = &process->numbers[0] + BPF_CORE_READ(process, level);
	record->inner_pid = BPF_CORE_READ(innermost, nr);
	record->pid = local_pid((__u64)process);
	record->tid = local_pid((__u64)BPF_CORE_READ(task, thread_pid));
	record->parent_pid =
		local_pid((__u64)BPF_CORE_READ(task, real_parent, group_leader, thread_pid));
	bpf_core_read(record->name, sizeof(record->name), &task->comm);
	read_owner(&record->owner, task);
}

struct cgroup_walk {
	struct task_record *record;
	struct cgroup *cgroup;
};

static long add_cgroup(__u32 turn, struct cgroup_walk *walk)
{
	struct cgroup *cgroup = walk->cgroup;
	struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
	struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
	__u64 id = BPF_CORE_READ(node, id), size = walk->record->cgroup_size;
	if (!parent)
		return 1;
	want_if_watched(walk->record->process, id);
	walk->cgroup = BPF_CORE_READ(parent, cgroup);

	char *end = (char *)(walk->record + 1) + (size & (CGROUP_CHAIN_MAX - 1));
	if (size > CGROUP_CHAIN_MAX - sizeof(id) - NAME_SIZE - 1)
		return 0;
	bpf_probe_read_kernel(end, sizeof(id), &id);
	long length =
		bpf_probe_read_kernel_str(end + sizeof(id), NAME_SIZE, BPF_CORE_READ(node, name));
	walk->record->cgroup_size += length > 0 ? sizeof(id) + length : 0;
	return 0;
}

static __always_inline void describe_cgroup(struct task_record *record, struct task_struct *task)
{
	struct cgroup_walk walk = { record, BPF_CORE_READ(task, cgroups, dfl_cgrp) };
	bpf_loop(CGROUP_MAX_DEPTH, add_cgroup, &walk, 0);
	record->flags |= TASK_DESCRIBES_PROCESS;
}

// Outside a scan, the arguments are read from the current task, which a new one is a copy of.
static __always_inline void describe_process(struct task_record *record, struct task_struct *task,
					     bool in_scan)
{
	describe_cgroup(record, task);
	want_if_watched(task->tgid, WATCHED_USER | record->owner.uid);

	char *end = (char *)(record + 1) + (record->cgroup_size & (CGROUP_CHAIN_MAX - 1));
	void *args = (void *)task->mm->arg_start;
	__u64 size = task->mm->arg_end - (__u64)args, limit = in_scan ? SCAN_ARGS_MAX : ARGS_MAX;
	if (size > limit)
		size = limit;
	if ((in_scan ? bpf_copy_from_user_task(end, size, args, task, 0)
		     : bpf_probe_read_user(end, size, args)) == 0)
		record->args_size = size;
}

static __always_inline __u64 task_record_size(struct task_record *record)
{
	__u64 tail = (__u64)record->cgroup_size + record->args_size;
	if (tail > CGROUP_CHAIN_MAX + ARGS_MAX)
		tail = 0;
	return (sizeof(*record) + tail + 7) & ~7ULL;
}

static __always_inline void send_task(struct task_record *record, __u64 size)
{
	record->wants = wanted_by_process[record->process & (PID_LIMIT - 1)];
	if (record->tid && !send_event(&record->header, size, LOSS_TASKS))
		count_loss(LOSS_TASKS);
}

// Unlike sched_process_fork, this also sees io_uring's threads.
SEC("tp_btf/task_newtask")
int on_fork(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	struct scratch *scratch = scratch_for(SCRATCH_FORK);
	if (!scratch)
		return 0;
	describe_task(&scratch->task, task, RECORD_FORK);
	scratch->task.state = STATE_NEW;
	if (task->pid == task->tgid) {
		__u32 creator = bpf_get_current_task_btf()->tgid;
		scratch->task.creator = creator;
		wanted_by_process[task->tgid & (PID_LIMIT - 1)] =
			wanted_by_process[creator & (PID_LIMIT - 1)];
		describe_process(&scratch->task, task, false);
	}
	send_task(&scratch->task, task_record_size(&scratch->task));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	struct scratch *scratch = scratch_for(SCRATCH_EXEC);
	if (!scratch)
		return 0;
	describe_task(&scratch->task, task, RECORD_EXEC);
	scratch->task.previous_task = ARGUMENT(__u32, 1);
	describe_process(&scratch->task, task, false);
	send_task(&scratch->task, task_record_size(&scratch->task));

	// A program that is new to us may be deleted in a moment: have the daemon open it now.
	struct inode *inode = task->mm->exe_file->f_inode;
	__u64 key = mix(inode->i_ino << 32, inode->i_generation);
	__u64 *slot = &known_programs[key & (PROGRAM_SLOTS - 1)];
	if ((wanted(task) & WANT_IMAGES) && *slot != key) {
		*slot = key;
		new_program_time = scratch->task.header.time;
		ring_doorbell();
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int on_task_exit(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	struct task_record record;
	describe_task(&record, task, RECORD_EXIT);
	record.exit_status = task->signal->flags & SIGNAL_GROUP_EXIT ? task->signal->group_exit_code
								     : task->exit_code;
	send_task(&record, sizeof(record));
	return 0;
}

SEC("tp_btf/task_rename")
int on_rename(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 0);
	if (BPF_CORE_READ_BITFIELD(task, in_execve))
		return 0;
	struct task_record record;
	describe_task(&record, task, RECORD_RENAME);
	bpf_probe_read_kernel_str(record.name, sizeof(record.name), ARGUMENT(const char *, 1));
	send_task(&record, sizeof(record));
	return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_move(__u64 *context)
{
	struct task_struct *task = ARGUMENT(struct task_struct *, 2);
	struct scratch *scratch = scratch_for(SCRATCH_MOVE);
	if (!scratch || task->pid != task->tgid)
		return 0;
	describe_task(&scratch->task, task, RECORD_MOVE);
	describe_cgroup(&scratch->task, task);
	send_task(&scratch->task, task_record_size(&scratch->task));
	return 0;
}

static __always_inline enum task_state present_state(struct task_struct *task)
{
	__u32 state = task->__state;
	if (BPF_CORE_READ_BITFIELD(task, on_cpu))
		return STATE_RUNNING;
	if (state & TASK_NEW)
		return STATE_NEW;
	return state ? state_of(task, state) : STATE_RUNNABLE;
}

static __always_inline bool leader_is_gone(struct task_struct *task)
{
	return task->group_leader->flags & PF_EXITING;
}

static __always_inline void report_task(struct seq_file *output, struct task_struct *task)
{
	struct scratch *scratch = scratch_for_scan();
	if (!scratch)
		return;
	__u32 syscall = NO_SYSCALL;
	__u64 object = 0;
	enum task_state state = present_state(task);
	if (state >= STATE_SLEEPING && !runs_only_in_kernel(task) &&
	    scan_mode != SCAN_WANTED_PROCESSES) {
		syscall = current_syscall(user_registers(task));
		if (wanted(task) & WANT_SCHED)
			object = wait_object(task, user_registers(task), syscall, state, true);
	}

	// The time comes before the state, so that any later change is replayed over it.
	struct task_record *record = &scratch->task;
	__u64 time = bpf_ktime_get_ns();
	describe_task(record, task, RECORD_FOUND);
	record->header.time = time;
	record->state = present_state(task);
	record->syscall = syscall;
	record->object = object;
	record->executable_pages = task->mm->exec_vm;

	// The first live thread that the scan meets must describe its process.
	if ((scan_mode & SCAN_EVERY_TASK) && (record->tid <= record->pid || leader_is_gone(task)))
		describe_process(record, task, true);
	record->wants = wanted_by_process[task->tgid & (PID_LIMIT - 1)];
	__u64 size = task_record_size(record);
	record->header.size = size;
	bpf_seq_write(output, record, size);
}

static __always_inline __s64 resident_pages(struct mm_struct *mm)
{
	struct mm_struct___before_6_2 *old = (void *)mm;
	if (bpf_core_field_exists(old->rss_stat.count))
		return BPF_CORE_READ(old, rss_stat.count[0].counter) +
		       BPF_CORE_READ(old, rss_stat.count[1].counter) +
		       BPF_CORE_READ(old, rss_stat.count[3].counter);
	return BPF_CORE_READ(mm, rss_stat[0].count) + BPF_CORE_READ(mm, rss_stat[1].count) +
	       BPF_CORE_READ(mm, rss_stat[3].count);
}

static __always_inline void report_counters(struct seq_file *output, struct task_struct *task)
{
	struct counters_record record = {
		.header = { bpf_ktime_get_ns(), task->pid, RECORD_COUNTERS, sizeof(record) },
		.user_ticks_ns = task->utime,
		.system_ticks_ns = task->stime,
		.run_ns = task->se.sum_exec_runtime,
		.ended_user_ticks_ns = task->signal->utime,
		.ended_system_ticks_ns = task->signal->stime,
		.ended_run_ns = task->signal->sum_sched_runtime,
		.ended_major_faults = task->signal->maj_flt,
		.voluntary_switches = task->nvcsw,
		.involuntary_switches = task->nivcsw,
		.major_faults = task->maj_flt,
		.resident_pages = resident_pages(task->mm),
		.state = present_state(task),
		.policy = task->policy,
		.priority = task->prio + 1,
		.base_priority = task->normal_prio + 1,
		.is_frozen = BPF_CORE_READ_BITFIELD(task, frozen) || (task->__state & TASK_FROZEN),
	};
	if (bpf_core_field_exists(task->ioac.read_bytes)) {
		record.has_io_bytes = true;
		record.read_bytes = task->ioac.read_bytes;
		record.write_bytes = task->ioac.write_bytes;
	}
	if (bpf_core_field_exists(task->sched_info.run_delay)) {
		record.has_runnable_time = true;
		record.runnable_ns = task->sched_info.run_delay;
	}
	bpf_seq_write(output, &record, sizeof(record));
}

SEC("iter.s/task")
int scan_tasks(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task || task->exit_state)
		return 0;
	__u32 mode = scan_mode, wants = wanted(task);
	bool speaks_for_process = task->pid == task->tgid || leader_is_gone(task);
	if ((mode & SCAN_EVERY_TASK) || ((mode & SCAN_WANTED_TASKS) && wants) ||
	    ((mode & SCAN_WANTED_PROCESSES) && wants && speaks_for_process &&
	     !runs_only_in_kernel(task)))
		report_task(context->meta->seq, task);
	if ((mode & SCAN_COUNTERS) && (wants & WANT_SNAPSHOTS))
		report_counters(context->meta->seq, task);
	return 0;
}

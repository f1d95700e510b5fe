// A thread and a team, with what only the Linux back end needs to know of them.
#pragma once

#include "base/macros.h"
#include "kernel-bridge/census.h"
#include "kernel-bridge/linux/bpf/records.h"

// CPU time split into two parts that never fall.
struct cpu_time {
	uint64_t user_ns, system_ns;
};

struct task {
	struct thread thread;
	uint32_t key; // the kernel's global id
	int64_t state_time; // when thread.state was last learned
	struct wait_entry *wait; // its present wait, or its last

	// Of the present wait, for off-CPU stacks.
	int64_t blocked_at;
	uint32_t site;
	bool has_stack, needs_stack, is_listed_as_sleeper;
	struct stack_slots *slots;

	int64_t found_at; // when it was last known to exist
	int64_t linger_until; // 0 unless it is exiting
	TAILQ_ENTRY(task) in_exiting;
	struct cpu_time cpu_time;
};

enum image_state {
	IMAGES_UNTRACKED,
	IMAGES_LOADING,
	IMAGES_TRACKED,
};

struct process {
	struct team team;
	uint32_t key;
	uint64_t serial; // new with each exec
	uint64_t exec_count, code_start;

	uint32_t wants; // its byte in the kernel
	uint32_t wants_in_force; // with those for everyone, less those not attached
	int64_t followed_since; // a thread's state from before then can be stale
	bool is_changing; // in the middle of its fork or exec, so loading anything must wait

	enum image_state image_state;
	bool is_in_exec; // it has a new address space, but TEAM_EXEC is still to come
	ARRAY(struct mapping *) exec_mappings; // made meanwhile
	uint64_t executable_pages; // at the last look
	bool has_new_mappings, has_late_files, is_rereading_maps;

	struct cpu_time ended_cpu_time;
	uint64_t major_faults; // summed during a round of snapshots
	bool awaits_snapshot;
};

static inline struct task *task_of(const struct thread *thread)
{
	return CONTAINER_OF(thread, struct task, thread);
}

static inline struct process *process_of(const struct team *team)
{
	return CONTAINER_OF(team, struct process, team);
}

static inline bool task_is_wanted(const struct task *task, uint32_t want)
{
	return process_of(task->thread.team)->wants_in_force & want;
}

// A leader that has exited has no mappings left to show in /proc.
static inline int32_t process_live_tid(const struct process *process)
{
	const struct thread *thread = TAILQ_FIRST(&process->team.threads);
	while (thread && task_of(thread)->linger_until)
		thread = TAILQ_NEXT(thread, in_team);
	return thread && !process->is_in_exec ? thread->id : process->team.id;
}

#define TEAM_FOREACH(census, team)                                         \
	for (struct team * (team) = TAILQ_FIRST(&(census)->teams); (team); \
	     (team) = TAILQ_NEXT(team, in_census))
#define THREAD_FOREACH(team, thread)                                             \
	for (struct thread * (thread) = TAILQ_FIRST(&(team)->threads); (thread); \
	     (thread) = TAILQ_NEXT(thread, in_team))

#include "kernel-bridge/linux/snapshots.h"

#include <unistd.h>

#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/scheduling.h"

// As getrusage() does: the ticks split the exact run time, and neither part may fall.
static void split_cpu_time(struct cpu_time *time, uint64_t run_ns, uint64_t user_ticks,
			   uint64_t system_ticks)
{
	if (run_ns <= time->user_ns + time->system_ns)
		return;
	uint64_t system_ns = system_ticks ? (unsigned __int128)run_ns * system_ticks /
						    (user_ticks + system_ticks)
					  : 0;
	time->system_ns = CLAMP(system_ns, time->system_ns, run_ns - time->user_ns);
	time->user_ns = run_ns - time->system_ns;
}

static enum profilerd_run_state run_state(enum task_state state)
{
	switch (state) {
	case STATE_RUNNING:
		return PROFILERD_RUN_RUNNING;
	case STATE_SLEEPING:
		return PROFILERD_RUN_WAITING;
	case STATE_UNINTERRUPTIBLE:
	case STATE_IO_WAIT:
		return PROFILERD_RUN_UNINTERRUPTIBLE;
	case STATE_STOPPED:
		return PROFILERD_RUN_STOPPED;
	case STATE_DEAD:
		return PROFILERD_RUN_HALTED;
	default:
		return PROFILERD_RUN_RUNNABLE;
	}
}

static uint32_t suspend_count(const struct counters_record *record)
{
	return record->state == STATE_STOPPED || record->is_frozen;
}

static void report_thread(struct capture *capture, struct task *task,
			  const struct counters_record *record)
{
	split_cpu_time(&task->cpu_time, record->run_ns, record->user_ticks_ns,
		       record->system_ticks_ns);
	struct profilerd_thread_snapshot snapshot = {
		.type = PROFILERD_RECORD_THREAD_SNAPSHOT,
		.thread = task->thread.id,
		.time = capture->keeper.now,
		.present = PROFILERD_HAS_SWITCH_COUNTS | PROFILERD_HAS_SUSPEND_COUNT |
			   (record->has_io_bytes ? PROFILERD_HAS_IO_BYTES : 0) |
			   (record->has_runnable_time ? PROFILERD_HAS_RUNNABLE_TIME : 0),
		.state = run_state(record->state),
		.policy = record->policy,
		.priority = haiku_priority(record->priority),
		.base_priority = haiku_priority(record->base_priority),
		.user_ns = task->cpu_time.user_ns,
		.system_ns = task->cpu_time.system_ns,
		.read_bytes = record->read_bytes,
		.write_bytes = record->write_bytes,
		.runnable_ns = record->runnable_ns,
		.voluntary_switches = record->voluntary_switches,
		.involuntary_switches = record->involuntary_switches,
		.suspend_count = suspend_count(record),
	};
	CENSUS_TELL(&capture->keeper, THREAD_SNAPSHOT, .team = task->thread.team,
		    .thread = &task->thread, .thread_snapshot = &snapshot);
}

static void report_process(struct capture *capture, struct process *process,
			   const struct counters_record *record)
{
	split_cpu_time(&process->ended_cpu_time, record->ended_run_ns, record->ended_user_ticks_ns,
		       record->ended_system_ticks_ns);
	struct profilerd_task_snapshot snapshot = {
		.type = PROFILERD_RECORD_TASK_SNAPSHOT,
		.team = process->team.id,
		.time = capture->keeper.now,
		.present = PROFILERD_HAS_SUSPEND_COUNT,
		.suspend_count = suspend_count(record),
		.terminated_user_ns = process->ended_cpu_time.user_ns,
		.terminated_system_ns = process->ended_cpu_time.system_ns,
		.pageins = record->ended_major_faults + process->major_faults,
		.resident_bytes =
			(uint64_t)MAX(record->resident_pages, 0) * (uint64_t)getpagesize(),
	};
	CENSUS_TELL(&capture->keeper, TASK_SNAPSHOT, .team = &process->team,
		    .task_snapshot = &snapshot);
}

void snapshots_report(struct capture *capture, const struct counters_record *records, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct task *task = capture_find_task(capture, records[i].header.task);
		if (!task)
			continue;
		report_thread(capture, task, &records[i]);
		struct process *process = process_of(task->thread.team);
		process->major_faults += records[i].major_faults;
		process->awaits_snapshot = true;
	}
	for (size_t i = 0; i < count; i++) {
		struct task *task = capture_find_task(capture, records[i].header.task);
		struct process *process = task ? process_of(task->thread.team) : NULL;
		if (!process || !process->awaits_snapshot)
			continue;
		report_process(capture, process, &records[i]);
		process->major_faults = 0;
		process->awaits_snapshot = false;
	}
}

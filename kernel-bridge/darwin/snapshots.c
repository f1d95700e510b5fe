// Thread and task snapshots. libproc has most values for every thread; kperf adds a few for those
// that were sampled. A file has only kperf's.
#include "base/cleanup.h"
#include "kernel-bridge/darwin/apply.h"

#define ONLY_FROM_KPERF (KD_TASK_FOREGROUND | KD_TASK_BOOSTED)

static uint64_t to_ns(const struct kd_decoder *decoder, uint64_t ticks)
{
	return (uint64_t)kd_ticks_to_ns(decoder->config.timebase, ticks);
}

static enum profilerd_run_state state_of_run_mode(uint32_t mode)
{
	return mode & KD_RUN_MODE_ON_CPU	    ? PROFILERD_RUN_RUNNING
	       : mode & KD_RUN_MODE_RUNNABLE	    ? PROFILERD_RUN_RUNNABLE
	       : mode & KD_RUN_MODE_SUSPENDED	    ? PROFILERD_RUN_STOPPED
	       : mode & KD_RUN_MODE_UNINTERRUPTIBLE ? PROFILERD_RUN_UNINTERRUPTIBLE
						    : PROFILERD_RUN_WAITING;
}

void kd_on_values(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (!task)
		return;
	struct profilerd_thread_snapshot *values = &task->values;
	if (fact->id == KD_THREAD_INFO) {
		values->present |= PROFILERD_HAS_RUN_MODE | PROFILERD_HAS_DISPATCH_QUEUE;
		values->dispatch_queue = fact->args[2];
		values->run_mode = fact->args[3] & UINT16_MAX;
		return;
	}
	if (fact->id == KD_THREAD_HOLDS) {
		values->present |= PROFILERD_HAS_SUSPEND_COUNT;
		values->suspend_count = fact->args[0] >> 8 & UINT16_MAX;
		return;
	}
	if (fact->id == KD_THREAD_TIMES) {
		values->user_ns = to_ns(decoder, fact->args[0]);
		values->system_ns = to_ns(decoder, fact->args[1]);
		values->base_priority = kd_haiku_priority((int16_t)(fact->args[2] >> 48));
		values->priority = kd_haiku_priority((int16_t)(fact->args[2] >> 32));
		task->has_times = true;
	} else {
		struct kd_team *team = kd_team_of(task->thread.team);
		memcpy(team->values, fact->args, sizeof(team->values));
		team->has_values = true;
	}
	// The round comes a period after the first value that it will show.
	if (decoder->config.is_file && !TAKE(decoder->has_new_values, true))
		decoder->snapshot_due = decoder->keeper.now + decoder->snapshot_period_ns;
}

static void tell_sampled_team(struct kd_decoder *decoder, const struct kd_team *team)
{
	struct profilerd_task_snapshot snapshot = {
		.present = PROFILERD_HAS_SUSPEND_COUNT | PROFILERD_HAS_FLAGS,
		.flags = (uint32_t)team->values[0],
		.suspend_count = (uint32_t)(team->values[1] >> 32),
		.pageins = (uint32_t)team->values[1],
		.terminated_user_ns = to_ns(decoder, team->values[2]),
		.terminated_system_ns = to_ns(decoder, team->values[3]),
	};
	CENSUS_TELL(&decoder->keeper, TASK_SNAPSHOT, .team = &team->team,
		    .task_snapshot = &snapshot);
}

void kd_tell_sampled_snapshots(struct kd_decoder *decoder)
{
	decoder->has_new_values = false;
	const struct team *team;
	TAILQ_FOREACH(team, &decoder->keeper.census.teams, in_census) {
		if (TAKE(kd_team_of(team)->has_values, false))
			tell_sampled_team(decoder, kd_team_of(team));
		const struct thread *thread;
		TAILQ_FOREACH(thread, &team->threads, in_team) {
			struct kd_task *task = kd_task_of(thread);
			task->values.state = state_of_run_mode(task->values.run_mode);
			if (TAKE(task->has_times, false))
				CENSUS_TELL(&decoder->keeper, THREAD_SNAPSHOT, .thread = thread,
					    .thread_snapshot = &task->values);
		}
	}
}

static void on_thread(struct kd_decoder *decoder, const struct kd_thread *found)
{
	const struct kd_task *task = kd_find_task(decoder, found->tid);
	if (!task)
		return;
	struct profilerd_thread_snapshot snapshot = task->values;
	snapshot.present |=
		PROFILERD_HAS_MAX_PRIORITY | PROFILERD_HAS_CPU_USAGE | PROFILERD_HAS_FLAGS;
	snapshot.state = CLAMP(found->run_state, PROFILERD_RUN_RUNNING, PROFILERD_RUN_HALTED);
	if (snapshot.state == PROFILERD_RUN_RUNNING && task->thread.state == B_THREAD_READY &&
	    decoder->flags & B_SYSTEM_PROFILER_SCHEDULING_EVENTS)
		snapshot.state = PROFILERD_RUN_RUNNABLE;
	snapshot.policy = found->policy == KD_POLICY_ROUND_ROBIN ? PROFILERD_POLICY_ROUND_ROBIN
			  : found->policy == KD_POLICY_FIFO	 ? PROFILERD_POLICY_FIFO
								 : PROFILERD_POLICY_TIMESHARE;
	snapshot.priority = kd_haiku_priority(found->priority);
	snapshot.base_priority = kd_haiku_priority(found->base_priority);
	snapshot.max_priority = kd_haiku_priority(found->max_priority);
	snapshot.user_ns = found->user_ns;
	snapshot.system_ns = found->system_ns;
	snapshot.cpu_usage = (uint32_t)found->cpu_usage;
	snapshot.flags = (uint32_t)found->flags;
	CENSUS_TELL(&decoder->keeper, THREAD_SNAPSHOT, .thread = &task->thread,
		    .thread_snapshot = &snapshot);
}

static void on_process(struct kd_decoder *decoder, const struct kd_process *found)
{
	const struct kd_team *team = kd_find_team(decoder, found->pid);
	if (!team)
		return;
	struct profilerd_task_snapshot snapshot = {
		.present = PROFILERD_HAS_FLAGS |
			   (found->suspend_count >= 0 ? PROFILERD_HAS_SUSPEND_COUNT : 0),
		.flags = found->flags | (team->values[0] & ONLY_FROM_KPERF),
		.suspend_count = (uint32_t)MAX(found->suspend_count, 0),
		.terminated_user_ns = to_ns(decoder, found->terminated_user_ticks),
		.terminated_system_ns = to_ns(decoder, found->terminated_system_ticks),
		.pageins = found->pageins,
		.resident_bytes = found->resident_bytes,
	};
	CENSUS_TELL(&decoder->keeper, TASK_SNAPSHOT, .team = &team->team,
		    .task_snapshot = &snapshot);
}

void kd_on_snapshot_finding(struct kd_decoder *decoder, struct kd_fact *fact)
{
	if (fact->id == KD_FOUND_THREAD_SNAPSHOT)
		on_thread(decoder, fact->data);
	else
		on_process(decoder, fact->data);
}

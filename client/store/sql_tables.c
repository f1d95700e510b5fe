// The columns of each SQL table, and how its rows follow from the model, events and analyses.
#include <string.h>

#include "client/analysis/thread_times.h"
#include "client/analysis/waits.h"
#include "client/store/scan.h"
#include "client/store/sql_scan.h"

#define COLUMNS(...) ((const struct sql_column[]){ __VA_ARGS__, { 0 } })
#define TIME_COLUMN                                     \
	{                                               \
		"time", .bounds = SQL_SINCE | SQL_UNTIL \
	}
#define TID_COLUMN(name)                \
	{                               \
		name, .bounds = SQL_TID \
	}

static int64_t text(const char *string)
{
	return string && *string ? (int64_t)(uintptr_t)string : SQL_NULL;
}

#define NAME_IN(names, index) text((index) < ARRAY_SIZE(names) ? (names)[index] : NULL)

static int64_t known(bool is_known, uint64_t value)
{
	return is_known ? (int64_t)value : SQL_NULL;
}

static int64_t id_or_null(uint32_t id)
{
	return known(id, id);
}

static int64_t end_time(int64_t time)
{
	return time == TIME_NEVER ? SQL_NULL : time;
}

static int64_t tid_of(const struct sql_scan *scan, uint32_t thread)
{
	return thread ? scan->model->threads.items[thread].tid : SQL_NULL;
}

static int64_t pid_of(const struct sql_scan *scan, uint32_t thread)
{
	return thread ? scan->model->threads.items[thread].pid : SQL_NULL;
}

static bool overlaps(const struct sql_scan *scan, int64_t start, int64_t end)
{
	return start <= scan->selection.until && end >= scan->selection.since;
}

static int list_teams(struct sql_scan *scan, struct error *err)
{
	const struct model *model = scan->model;
	for (size_t id = 1; id < model->teams.count; id++) {
		const struct team *team = &model->teams.items[id];
		if (team->pid == PROFILERD_KERNEL_TEAM || !sql_scan_has_process(scan, team->pid) ||
		    !overlaps(scan, team->start_time, team->end_time))
			continue;
		int64_t status = team_exit_status(team);
		SQL_ROW(scan, team->pid, team->parent_pid, (int64_t)(uintptr_t)team->name,
			(int64_t)(uintptr_t)team->args, text(model->cgroups.items[team->cgroup]),
			team->start_time, end_time(team->end_time), status < 0 ? SQL_NULL : status,
			known(team->signal, (uint64_t)team->signal), team->uid);
	}
	return 0;
}

static int list_threads(struct sql_scan *scan, struct error *err)
{
	for (uint32_t id = 1; id < scan->model->threads.count; id++) {
		const struct thread *thread = &scan->model->threads.items[id];
		if (!thread_is_stand_in(thread) && sql_scan_has_thread(scan, id) &&
		    overlaps(scan, thread->start_time, thread->end_time))
			SQL_ROW(scan, thread->tid, thread->pid, (int64_t)(uintptr_t)thread->name,
				thread->start_time, end_time(thread->end_time));
	}
	return 0;
}

static int list_losses(struct sql_scan *scan, struct error *err)
{
	for (size_t id = 1; id < scan->model->losses.count; id++) {
		const struct loss *loss = &scan->model->losses.items[id];
		const char *place = loss->place == LOST_IN_GAP		      ? "gap"
				    : loss->place == PROFILERD_LOST_IN_KERNEL ? "kernel"
									      : "ring";
		if (overlaps(scan, loss->start_time, MAX(loss->time, loss->end_time)))
			SQL_ROW(scan, loss->time, (int64_t)loss->count, loss->start_time,
				loss->end_time, loss->flags, text(place));
	}
	return 0;
}

static int list_recording(struct sql_scan *scan, struct error *err)
{
	const struct capture_info *info = &scan->model->info;
	SQL_ROW(scan, info->start_time, info->end_time, info->flags, info->online_cpus,
		info->interval_ns, text(info->scope), text(info->command),
		known(info->exit_status >= 0, (uint64_t)info->exit_status), text(info->host),
		text(info->system), text(info->machine), info->finished, text(info->failure));
	return 0;
}

static int list_thread_stats(struct sql_scan *scan, struct error *err)
{
	AUTO(pass_deinit) struct pass pass = pass_over(scan->model, &scan->selection);
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, &pass);
	int result = recording_scan(scan->recording, &pass, err);
	if (result < 0)
		return result;
	AUTO(time_table_deinit) time_table table = thread_times_by(&times, BY_THREAD);
	ARRAY_FOREACH(&table, row) {
		uint32_t thread = (uint32_t)row->key;
		SQL_ROW(scan, tid_of(scan, thread), row->state_ns[STATE_RUNNING],
			time_figures_runnable(row), row->state_ns[STATE_BLOCKED],
			(int64_t)row->blocks, (int64_t)row->preemptions, pid_of(scan, thread),
			text(scan->model->threads.items[thread].name), row->uncertain_ns);
	}
	return 0;
}

static void add_sample(struct sql_scan *scan, const struct event *event)
{
	if (sql_scan_has_thread(scan, event->thread))
		SQL_ROW(scan, event->time, event->cpu, tid_of(scan, event->thread),
			event->sample.stack, event->sample.weight);
}

static void add_switch(struct sql_scan *scan, const struct event *event)
{
	if (sql_scan_has_thread(scan, event->thread) ||
	    sql_scan_has_thread(scan, event->switched.previous))
		SQL_ROW(scan, event->time, event->cpu, tid_of(scan, event->thread),
			tid_of(scan, event->switched.previous), event->state,
			event->switched.supplied);
}

static void add_wakeup(struct sql_scan *scan, const struct event *event)
{
	if (sql_scan_has_thread(scan, event->thread))
		SQL_ROW(scan, event->time, tid_of(scan, event->thread),
			tid_of(scan, event->wakeup.waker), event->cpu, event->wakeup.priority);
}

static void add_wait(struct sql_scan *scan, const struct interval *wait)
{
	const struct wait_object *object = &scan->model->wait_objects.items[wait->wait_object];
	bool blocked = wait->state == STATE_BLOCKED;
	if (!wait->brief)
		SQL_ROW(scan, wait->start, wait->end, tid_of(scan, wait->thread),
			text(blocked ? wait_kind_name(object->kind) : "runnable"),
			text(object->syscall), id_or_null(wait->wait_object),
			tid_of(scan, wait->waker), id_or_null(wait->stack), wait->open,
			wait->spans_loss, wait->stack_inferred);
}

static void add_request(struct sql_scan *scan, const struct event *event)
{
	const struct io_request *io = event->io;
	if (sql_scan_has_thread(scan, event->thread) &&
	    event->time - io->submit_time >= scan->selection.min_duration_ns)
		SQL_ROW(scan, io->start_time, event->time,
			text(scan->model->devices.items[io->device]), pid_of(scan, event->thread),
			tid_of(scan, event->thread), io->operation != PROFILERD_IO_READ, io->offset,
			(int64_t)io_request_bytes(io), io->status, io->submit_time,
			text(io_operation_name(io->operation)),
			!!(io->flags & PROFILERD_IO_WRITEBACK));
}

#define IF_PRESENT(row, member, bit) known((row)->present &PROFILERD_HAS_##bit, (row)->member)

static void add_thread_snapshot(struct sql_scan *scan, const struct event *event)
{
	static const char *const states[] = { NULL,	 "running",	    "stopped",
					      "waiting", "uninterruptible", "halted",
					      "runnable" };
	static const char *const policies[] = { "timeshare", "fifo", "round_robin", "batch",
						NULL,	     "idle", "deadline",    "extensible" };
	const struct profilerd_thread_snapshot *row = event->thread_snapshot;
	if (sql_scan_has_thread(scan, event->thread))
		SQL_ROW(scan, event->time, tid_of(scan, event->thread), (int64_t)row->user_ns,
			(int64_t)row->system_ns, NAME_IN(states, row->state),
			NAME_IN(policies, row->policy), row->priority,
			IF_PRESENT(row, read_bytes, IO_BYTES),
			IF_PRESENT(row, write_bytes, IO_BYTES), row->base_priority,
			IF_PRESENT(row, max_priority, MAX_PRIORITY),
			IF_PRESENT(row, runnable_ns, RUNNABLE_TIME),
			IF_PRESENT(row, voluntary_switches, SWITCH_COUNTS),
			IF_PRESENT(row, involuntary_switches, SWITCH_COUNTS),
			IF_PRESENT(row, cpu_usage, CPU_USAGE), IF_PRESENT(row, run_mode, RUN_MODE),
			IF_PRESENT(row, dispatch_queue, DISPATCH_QUEUE),
			IF_PRESENT(row, suspend_count, SUSPEND_COUNT),
			IF_PRESENT(row, flags, FLAGS));
}

static void add_task_snapshot(struct sql_scan *scan, const struct event *event)
{
	const struct profilerd_task_snapshot *row = event->task.snapshot;
	int32_t pid = scan->model->teams.items[event->task.team].pid;
	if (sql_scan_has_process(scan, pid))
		SQL_ROW(scan, event->time, pid, (int64_t)row->terminated_user_ns,
			(int64_t)row->terminated_system_ns, (int64_t)row->pageins,
			(int64_t)row->resident_bytes, IF_PRESENT(row, suspend_count, SUSPEND_COUNT),
			IF_PRESENT(row, flags, FLAGS));
}

#define SOURCE(...) (&(const struct sql_source){ __VA_ARGS__ })

// clang-format off
static const struct sql_column team_columns[] = {
	{ "pid" }, { "parent_pid" }, { "name", SQL_TEXT }, { "args", SQL_TEXT },
	{ "cgroup", SQL_TEXT }, { "start_time" }, { "end_time" }, { "exit_status" }, { "signal" },
	{ "uid" }, { 0 },
};

const struct sql_table sql_tables[] = {
	{ "teams", "each program that a process ran: an exec starts a new row",
	  team_columns, SOURCE(.all = list_teams) },
	{ "processes", "another name for teams", team_columns, SOURCE(.all = list_teams) },
	{ "threads", "without the stand-ins, whose tids are below zero",
	  COLUMNS({ "tid" }, { "pid" }, { "name", SQL_TEXT }, { "start_time" }, { "end_time" }),
	  SOURCE(.all = list_threads) },
	{ "samples", "CPU samples; a stack is outermost;...;leaf",
	  COLUMNS(TIME_COLUMN, { "cpu" }, TID_COLUMN("tid"), { "stack", SQL_STACK }, { "weight" }),
	  SOURCE(add_sample, EVENT_SAMPLE) },
	{ "switches", "previous_state is 2 preempted, 5 stopped, 6 waiting or 7 exiting",
	  COLUMNS(TIME_COLUMN, { "cpu" }, TID_COLUMN("tid"), TID_COLUMN("previous_tid"),
		  { "previous_state" }, { "supplied" }),
	  SOURCE(add_switch, EVENT_SWITCH) },
	{ "wakeups", "waker_tid is NULL for an interrupt",
	  COLUMNS(TIME_COLUMN, TID_COLUMN("tid"), TID_COLUMN("waker_tid"), { "cpu" },
		  { "priority" }),
	  SOURCE(add_wakeup, EVENT_WAKEUP) },
	{ "waits", "kind is runnable, io, futex, sleep, poll or other",
	  COLUMNS({ "start_time", .bounds = SQL_SINCE }, { "end_time", .bounds = SQL_UNTIL },
		  TID_COLUMN("tid"), { "kind", SQL_TEXT }, { "syscall", SQL_TEXT },
		  { "object", SQL_WAIT_OBJECT }, { "waker_tid" }, { "stack", SQL_STACK },
		  { "unfinished" }, { "spans_loss" }, { "stack_inferred" }),
	  SOURCE(.interval = add_wait) },
	{ "thread_stats", "where each thread's time went",
	  COLUMNS({ "tid" }, { "run_ns" }, { "runnable_ns" }, { "blocked_ns" }, { "blocks" },
		  { "preemptions" }, { "pid" }, { "name", SQL_TEXT }, { "uncertain_ns" }),
	  SOURCE(.all = list_thread_stats) },
	{ "io_requests", "block requests that ended; start_time is when the device got one",
	  COLUMNS({ "start_time", .bounds = SQL_SINCE },
		  { "end_time", .bounds = SQL_SINCE | SQL_UNTIL }, { "device", SQL_TEXT }, { "pid" },
		  TID_COLUMN("tid"), { "write" }, { "offset" }, { "length" }, { "status" },
		  { "submit_time" }, { "operation", SQL_TEXT }, { "writeback" }),
	  SOURCE(add_request, EVENT_IO_END) },
	{ "thread_snapshots", "counters since the thread began; NULL where the system has none",
	  COLUMNS(TIME_COLUMN, TID_COLUMN("tid"), { "user_ns" }, { "system_ns" },
		  { "state", SQL_TEXT }, { "policy", SQL_TEXT }, { "priority" }, { "read_bytes" },
		  { "write_bytes" }, { "base_priority" }, { "max_priority" }, { "runnable_ns" },
		  { "voluntary_switches" }, { "involuntary_switches" }, { "cpu_usage" },
		  { "run_mode" }, { "dispatch_queue" }, { "suspend_count" }, { "flags" }),
	  SOURCE(add_thread_snapshot, EVENT_THREAD_SNAPSHOT) },
	{ "task_snapshots", "the same for processes",
	  COLUMNS(TIME_COLUMN, { "pid" }, { "terminated_user_ns" }, { "terminated_system_ns" },
		  { "pageins" }, { "resident_bytes" }, { "suspend_count" }, { "flags" }),
	  SOURCE(add_task_snapshot, EVENT_TASK_SNAPSHOT) },
	{ "losses", "place is kernel, ring, or gap when no recorder ran",
	  COLUMNS({ "time" }, { "count" }, { "start_time" }, { "end_time" }, { "flags" },
		  { "place", SQL_TEXT }),
	  SOURCE(.all = list_losses) },
	{ "recording", "one row: what was recorded, and where",
	  COLUMNS({ "start_time" }, { "end_time" }, { "flags" }, { "cpus" }, { "interval_ns" },
		  { "scope", SQL_TEXT }, { "command", SQL_TEXT }, { "exit_status" },
		  { "host", SQL_TEXT }, { "system", SQL_TEXT }, { "machine", SQL_TEXT },
		  { "finished" }, { "failure", SQL_TEXT }),
	  SOURCE(.all = list_recording) },
	{ 0 },
};
// clang-format on

#include "kernel-bridge/linux/tasks.h"

#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/images.h"
#include "kernel-bridge/linux/process_text.h"
#include "kernel-bridge/linux/scheduling.h"

#define FIRST_PID_NAMESPACE 0xeffffffc
#define SHORT_LINGER_NS (50 * NS_PER_MS)
#define LONG_LINGER_NS (60 * NS_PER_S)
#define LAST_SWITCH_NS (20 * NS_PER_MS)

void tasks_init(struct capture *capture)
{
	struct tasks *tasks = &capture->tasks;
	TAILQ_INIT(&tasks->exiting);
	tasks->sees_every_task = capture->programs.pid_namespace == FIRST_PID_NAMESPACE;
	census_init(&capture->keeper, capture->programs.cpu_count, &tasks->kernel.team,
		    &tasks->idle.thread, &tasks->stranger.thread);
}

static struct process *find_process(const struct capture *capture, uint32_t key)
{
	return id_map_get(&capture->tasks.processes_by_key, key);
}

struct task *tasks_find_successor(const struct capture *capture, uint32_t key)
{
	const struct process *process = find_process(capture, key);
	struct thread *thread = process ? TAILQ_FIRST(&process->team.threads) : NULL;
	while (thread && task_of(thread)->linger_until)
		thread = TAILQ_NEXT(thread, in_team);
	return thread ? task_of(thread) : NULL;
}

static void copy_name(char name[B_OS_NAME_LENGTH], const struct task_record *record)
{
	memset(name, 0, B_OS_NAME_LENGTH);
	memcpy(name, record->name, strnlen(record->name, sizeof(record->name)));
}

static uint32_t task_flags(const struct task_record *record)
{
	return (record->header.type == RECORD_FOUND ? PROFILERD_TASK_PRESENT : 0) |
	       (record->flags & TASK_IS_KERNEL ? PROFILERD_TASK_KERNEL : 0);
}

static struct team_owner team_owner(const struct task_owner *owner)
{
	return (struct team_owner){ owner->capabilities, owner->uid, owner->gid,
				    owner->is_private };
}

void tasks_note_owner(struct capture *capture, struct process *process,
		      const struct task_owner *owner)
{
	struct team_owner *known = &process->team.owner;
	if (LIKELY(known->uid == owner->uid && known->gid == owner->gid &&
		   known->capabilities == owner->capabilities &&
		   known->is_private == !!owner->is_private))
		return;
	*known = team_owner(owner);
	CENSUS_TELL(&capture->keeper, TEAM_OWNER_CHANGED, .team = &process->team);
}

void tasks_note_private(struct capture *capture, struct process *process)
{
	if (process->team.owner.is_private)
		return;
	process->team.owner.is_private = true;
	CENSUS_TELL(&capture->keeper, TEAM_OWNER_CHANGED, .team = &process->team);
}

static uint32_t wants_in_force(const struct capture *capture, const struct process *process)
{
	return (process->wants | *capture->programs.wanted_everywhere) & capture->programs.attached;
}

void tasks_review_wants(struct capture *capture, struct process *process)
{
	uint32_t wants = wants_in_force(capture, process);
	if (wants & ~process->wants_in_force & WANT_SCHED) {
		process->followed_since = clock_now_ns();
		scans_request(&capture->scans, SCAN_WANTED_TASKS);
	}
	process->wants_in_force = wants;
	if (!process->is_changing)
		images_review(capture, process);
}

static void free_process(struct capture *capture, struct process *process)
{
	id_map_remove(&capture->tasks.processes_by_key, process->key);
	images_discard(capture, process);
	images_end_exec(process);
	team_deinit(&process->team);
	free(process);
}

static void remove_if_empty(struct capture *capture, struct process *process)
{
	if (!TAILQ_EMPTY(&process->team.threads))
		return;
	census_remove_team(&capture->keeper, &process->team);
	free_process(capture, process);
}

static void free_task(struct tasks *tasks, struct task *task)
{
	id_map_remove(&tasks->by_key, task->key);
	id_map_remove(&tasks->by_id, (uint32_t)task->thread.id);
	if (task->linger_until)
		TAILQ_REMOVE(&tasks->exiting, task, in_exiting);
	wait_entry_hold(&task->wait, NULL);
	free(task->slots);
	free(task);
}

// Keeps the process if it is `spared`, even without a thread.
static void remove_task(struct capture *capture, struct task *task, const struct process *spared)
{
	if (!task)
		return;
	struct process *process = process_of(task->thread.team);
	census_remove_thread(&capture->keeper, &task->thread);
	free_task(&capture->tasks, task);
	if (process != spared)
		remove_if_empty(capture, process);
}

void tasks_remove(struct capture *capture, struct task *task)
{
	remove_task(capture, task, NULL);
}

static void remove_process(struct capture *capture, struct process *process)
{
	if (!process)
		return;
	while (!TAILQ_EMPTY(&process->team.threads))
		remove_task(capture, task_of(TAILQ_FIRST(&process->team.threads)), process);
	remove_if_empty(capture, process);
}

void tasks_clear(struct capture *capture)
{
	struct tasks *tasks = &capture->tasks;
	while (!TAILQ_EMPTY(&capture->keeper.census.teams))
		remove_process(capture, process_of(TAILQ_FIRST(&capture->keeper.census.teams)));
	id_map_deinit(&tasks->by_key);
	id_map_deinit(&tasks->by_id);
	id_map_deinit(&tasks->processes_by_key);
	tasks->is_whole = false;
}

static bool has_room(struct capture *capture)
{
	if (capture->tasks.by_key.count < capture->config.max_threads)
		return true;
	losses_add(&capture->losses, LOSS_TASKS, capture->keeper.now);
	return false;
}

// Whoever had the task's ids before has ended, seen or not.
static void add_task(struct capture *capture, struct process *process,
		     const struct task_record *record)
{
	struct tasks *tasks = &capture->tasks;
	remove_task(capture, capture_find_task(capture, record->header.task), process);
	remove_task(capture, id_map_get(&tasks->by_id, (uint32_t)record->tid), process);
	struct task *task = has_room(capture) ? calloc(1, sizeof(*task)) : NULL;
	if (!task)
		return;
	*task = (struct task){
		.thread = { .id = record->tid,
			    .team = &process->team,
			    .flags = task_flags(record),
			    .start_time = (int64_t)record->start_time },
		.key = record->header.task,
		.found_at = capture->keeper.now,
	};
	copy_name(task->thread.name, record);
	scheduling_adopt_state(capture, task, record);
	if (id_map_set(&tasks->by_key, task->key, task) < 0 ||
	    id_map_set(&tasks->by_id, (uint32_t)record->tid, task) < 0 ||
	    census_add_thread(&capture->keeper, &task->thread, &process->team) < 0) {
		free_task(tasks, task);
		losses_add(&capture->losses, LOSS_TASKS, capture->keeper.now);
	}
}

static void describe_program(struct capture *capture, struct process *process,
			     const struct task_record *record, const struct team *creator)
{
	process->serial = ++capture->tasks.last_serial;
	process->exec_count = record->exec_count;
	process->code_start = record->code_start;
	process->team.owner = team_owner(&record->owner);
	process->team.flags = task_flags(record);
	copy_name(process->team.name, record);
	team_read_args(&process->team, record, creator);
}

static struct process *create_process(struct capture *capture, const struct task_record *record,
				      const struct team *creator)
{
	struct process *process = calloc(1, sizeof(*process));
	if (!process)
		return NULL;
	*process = (struct process){
		.team = { .id = record->pid,
			  .parent_id = record->parent_pid,
			  .inner_pid = record->inner_pid,
			  .exit_code = -1,
			  .start_time = (int64_t)record->start_time },
		.key = record->process,
		.wants = record->wants,
		.is_changing = true,
	};
	process->wants_in_force = wants_in_force(capture, process);
	describe_program(capture, process, record, creator);
	team_read_cgroup(&process->team, record);
	if (!process->team.args || !process->team.cgroup ||
	    id_map_set(&capture->tasks.processes_by_key, process->key, process) < 0 ||
	    census_add_team(&capture->keeper, &process->team, creator) < 0) {
		free_process(capture, process);
		return NULL;
	}
	return process;
}

static void add_process(struct capture *capture, const struct task_record *record)
{
	const struct team *namesake = census_find_team(&capture->keeper.census, record->pid);
	remove_process(capture, namesake ? process_of(namesake) : NULL);
	remove_process(capture, find_process(capture, record->process));
	if (!has_room(capture))
		return;
	struct process *creator = find_process(capture, record->creator);
	bool is_fork = record->header.type == RECORD_FORK;
	struct process *process = create_process(capture, record, creator ? &creator->team : NULL);
	if (!process)
		return;
	add_task(capture, process, record);
	if (is_fork)
		images_inherit(capture, process, find_process(capture, record->creator));
	process->is_changing = false;
	images_review(capture, process);
	remove_if_empty(capture, process);
}

// Returns the task, unless its id has since gone to the one that the record describes.
static struct task *find_same_task(const struct capture *capture, const struct task_record *record)
{
	struct task *task = capture_find_task(capture, record->header.task);
	return task && task->thread.start_time == (int64_t)record->start_time ? task : NULL;
}

static void handle_fork(struct capture *capture, const struct task_record *record)
{
	struct process *process = find_process(capture, record->process);
	if (find_same_task(capture, record))
		return; // a scan was quicker
	if (record->header.task == record->process)
		add_process(capture, record);
	else if (process)
		add_task(capture, process, record);
	else if (!capture->tasks.is_whole && record->tid < record->pid) // the scan has passed it
		scans_request(&capture->scans, SCAN_EVERY_TASK);
}

static void note_cgroup(struct capture *capture, struct process *process,
			const struct task_record *record)
{
	if (team_read_cgroup(&process->team, record))
		CENSUS_TELL(&capture->keeper, TEAM_MOVED, .team = &process->team);
}

// A thread that calls exec takes the id of its leader, which has ended like every other thread.
static void become_leader(struct capture *capture, struct process *process,
			  const struct task_record *record)
{
	while (!TAILQ_EMPTY(&process->team.threads))
		remove_task(capture, task_of(TAILQ_FIRST(&process->team.threads)), process);
	add_task(capture, process, record);
}

static void change_program(struct capture *capture, struct process *process,
			   const struct task_record *record)
{
	struct task *task = find_same_task(capture, record);
	if (task)
		copy_name(task->thread.name, record);
	process->team.exit_code = -1;
	process->team.signal = 0;
	process->team.end_time = 0;
	describe_program(capture, process, record, NULL);
	images_discard(capture, process);

	process->is_changing = true;
	process->wants |= record->wants;
	tasks_review_wants(capture, process);
	CENSUS_TELL(&capture->keeper, TEAM_EXEC, .team = &process->team);
	images_begin_program(capture, process);
	process->is_changing = false;
	images_review(capture, process);
}

static bool handle_exec(struct capture *capture, const struct task_record *record)
{
	struct process *process = find_process(capture, record->process);
	if (!process) {
		add_process(capture, record);
		return true;
	}
	if (((process->wants | record->wants | process->wants_in_force) & WANT_IMAGES) &&
	    !images_prepare_program(capture, process))
		return false;
	if (record->previous_task != record->header.task || !find_same_task(capture, record))
		become_leader(capture, process, record);
	change_program(capture, process, record);
	remove_if_empty(capture, process);
	return true;
}

void tasks_linger(struct capture *capture, struct task *task)
{
	if (!task->linger_until)
		TAILQ_INSERT_TAIL(&capture->tasks.exiting, task, in_exiting);
	task->thread.end_time = capture->keeper.now;
	task->linger_until = capture->keeper.now +
			     MAX(SHORT_LINGER_NS, 4 * (int64_t)capture->demand.sample_period_ns);
}

static void handle_exit(struct capture *capture, struct task *task,
			const struct task_record *record)
{
	struct team *team = task->thread.team;
	team->exit_code = WIFEXITED(record->exit_status) ? WEXITSTATUS(record->exit_status) : -1;
	team->signal = WIFSIGNALED(record->exit_status) ? WTERMSIG(record->exit_status) : 0;
	if (task_is_wanted(task, WANT_SCHED | WANT_SAMPLES | WANT_IO))
		tasks_linger(capture, task);
	else
		tasks_remove(capture, task);
}

// Whether its last switch will be reported.
static bool is_followed(const struct capture *capture, const struct task *task)
{
	return task_is_wanted(task, WANT_SCHED) &&
	       task->thread.end_time > MAX(process_of(task->thread.team)->followed_since,
					   capture->losses.last_sched_loss);
}

void tasks_remove_lingerers(struct capture *capture)
{
	for (struct task *task = TAILQ_FIRST(&capture->tasks.exiting), *next; task; task = next) {
		next = TAILQ_NEXT(task, in_exiting);
		if (capture->keeper.now >=
		    task->linger_until + (is_followed(capture, task) ? LONG_LINGER_NS : 0))
			tasks_remove(capture, task);
	}
}

bool tasks_finish_exits(struct capture *capture, int64_t time)
{
	bool is_finished = true;
	for (struct task *task = TAILQ_FIRST(&capture->tasks.exiting), *next; task; task = next) {
		next = TAILQ_NEXT(task, in_exiting);
		if (task->thread.end_time > time)
			continue;
		if (!is_followed(capture, task))
			tasks_remove(capture, task);
		else if (capture->keeper.now < time + LAST_SWITCH_NS)
			is_finished = false;
	}
	return is_finished;
}

static void note_name(struct capture *capture, struct task *task, const struct task_record *record)
{
	if (strncmp(task->thread.name, record->name, sizeof(record->name)) == 0)
		return;
	copy_name(task->thread.name, record);
	if (record->header.task == record->process)
		copy_name(task->thread.team->name, record);
	CENSUS_TELL(&capture->keeper, THREAD_RENAMED, .team = task->thread.team,
		    .thread = &task->thread);
}

static void handle_move(struct capture *capture, struct process *process,
			const struct task_record *record)
{
	process->wants |= record->wants;
	tasks_review_wants(capture, process);
	note_cgroup(capture, process, record);
}

// Catches up with whatever was missed.
static void refresh_task(struct capture *capture, struct task *task,
			 const struct task_record *record)
{
	struct process *process = process_of(task->thread.team);
	task->found_at = capture->keeper.now;
	if (record->flags & (TASK_IS_EXITING | TASK_IS_IN_EXEC))
		return;
	if ((record->flags & TASK_DESCRIBES_PROCESS) &&
	    (int64_t)record->header.time == capture->keeper.now) {
		if (record->exec_count > process->exec_count)
			change_program(capture, process, record);
		note_cgroup(capture, process, record);
		note_name(capture, task, record);
	}
	tasks_note_owner(capture, process, &record->owner);
}

static void handle_found(struct capture *capture, const struct task_record *record)
{
	struct task *task = find_same_task(capture, record);
	struct process *process = find_process(capture, record->process);
	if (task) {
		refresh_task(capture, task, record);
		int64_t stale_before =
			MAX(process->followed_since, capture->losses.last_sched_loss);
		if (task->state_time < stale_before &&
		    scheduling_adopt_state(capture, task, record))
			CENSUS_TELL(&capture->keeper, THREAD_STATE_FOUND, .cpu = task->thread.cpu,
				    .team = &process->team, .thread = &task->thread);
	} else if (record->flags & TASK_IS_EXITING) {
		return;
	} else if (process && !(record->header.task == record->process &&
				capture_find_task(capture, record->header.task))) {
		add_task(capture, process, record);
	} else if (record->flags & TASK_DESCRIBES_PROCESS) {
		add_process(capture, record);
	}
}

bool tasks_handle(struct capture *capture, const struct task_record *record)
{
	struct task *task = capture_find_task(capture, record->header.task);
	if (record->header.type == RECORD_EXEC)
		return handle_exec(capture, record);
	if (record->header.type == RECORD_FORK)
		handle_fork(capture, record);
	else if (record->header.type == RECORD_FOUND)
		handle_found(capture, record);
	else if (task && record->header.type == RECORD_EXIT)
		handle_exit(capture, task, record);
	else if (task && record->header.type == RECORD_RENAME)
		note_name(capture, task, record);
	else if (task && record->header.type == RECORD_MOVE)
		handle_move(capture, process_of(task->thread.team), record);
	return true;
}

void tasks_remove_missing(struct capture *capture, int64_t start_time)
{
	for (struct team *team = TAILQ_FIRST(&capture->keeper.census.teams), *next_team; team;
	     team = next_team) {
		next_team = TAILQ_NEXT(team, in_census);
		for (struct thread *thread = TAILQ_FIRST(&team->threads), *next; thread;
		     thread = next) {
			next = TAILQ_NEXT(thread, in_team);
			if (task_of(thread)->found_at < start_time &&
			    !task_of(thread)->linger_until)
				remove_task(capture, task_of(thread), process_of(team));
		}
		remove_if_empty(capture, process_of(team));
	}
}

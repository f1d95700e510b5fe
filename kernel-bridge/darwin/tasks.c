// Teams and threads. XNU reports no fork and no exit: a team begins with its first thread and
// ends with its last. An exec makes a new thread first, so the team lasts through it.
#include "base/cleanup.h"
#include "kernel-bridge/darwin/apply.h"

#define IDENTITY_EVENTS (B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS)
#define NO_USER UINT32_MAX

static void set_program(struct team *team, const char *name, const char *args)
{
	kd_copy_name(team->name, name);
	free(team->args);
	team->args = strdup(*args ? args : team->name);
}

// Nothing reports a change of a process's user, so no ordinary user is shown any.
static struct team_owner owner_of(const struct kd_process *process)
{
	return (struct team_owner){ .uid = process->uid, .gid = process->gid, .is_private = true };
}

static void destroy_team(struct kd_decoder *decoder, struct kd_team *team)
{
	kd_free_images(decoder, &team->team);
	team_deinit(&team->team);
	free(team);
}

static struct kd_team *add_team(struct kd_decoder *decoder, const struct kd_process *process,
				const char *args, const struct kd_team *creator, uint32_t flags)
{
	struct kd_team *team = calloc(1, sizeof(*team));
	if (!team)
		return NULL;
	int32_t id = process->pid ?: KD_KERNEL_TASK_ID;
	team->pid = process->pid;
	team->team = (struct team){ .id = id,
				    .inner_pid = id,
				    .parent_id = process->parent,
				    .flags = flags | (process->pid ? 0 : PROFILERD_TASK_KERNEL),
				    .start_time = process->start_time,
				    .exit_code = -1,
				    .owner = owner_of(process) };
	set_program(&team->team, process->name, args);
	bool is_forked = creator && !(flags & PROFILERD_TASK_PRESENT);
	team->has_regions = !process->pid || (is_forked && creator->has_regions);
	if (census_add_team(&decoder->keeper, &team->team, creator ? &creator->team : NULL) < 0) {
		destroy_team(decoder, team);
		return NULL;
	}
	if (is_forked)
		kd_copy_images(decoder, team, creator);
	if (!team->has_regions)
		kd_need_regions(decoder, team);
	return team;
}

static void remove_team_if_empty(struct kd_decoder *decoder, struct kd_team *team)
{
	if (!TAILQ_EMPTY(&team->team.threads))
		return;
	census_remove_team(&decoder->keeper, &team->team);
	destroy_team(decoder, team);
}

// A tid has 64 bits, and is its own id for the first two billion threads after a boot.
static int32_t free_id(const struct kd_decoder *decoder, uint64_t tid)
{
	uint64_t id = (tid - 1) % INT32_MAX + 1;
	// Steps of its own for each tid keep many that are alike from making one long chain.
	for (uint64_t hash = tid; id_map_get(&decoder->task_ids, id); hash = id_mix(hash, 1))
		id = hash % INT32_MAX + 1;
	return (int32_t)id;
}

// `thread` has the state, the flags and the name.
static struct kd_task *create_task(struct kd_decoder *decoder, struct kd_team *team, uint64_t tid,
				   const struct thread *thread)
{
	AUTO_FREE struct kd_task *task = calloc(1, sizeof(*task));
	if (!task)
		return NULL;
	task->thread = *thread;
	task->thread.id = free_id(decoder, tid);
	task->thread.flags |= team->team.flags & PROFILERD_TASK_KERNEL;
	wait_entry_hold(&task->wait, kd_unseen_wait(decoder));
	task->thread.wait_object = task->wait ? &task->wait->object : &unknown_wait_object;
	if (!task->thread.name[0])
		kd_copy_name(task->thread.name, team->team.name);
	task->tid = tid;
	task->execs = team->execs;
	task->survey = decoder->survey;
	task->blocked_at = decoder->keeper.now;
	if (id_map_set(&decoder->tasks, tid, task) == 0 &&
	    id_map_set(&decoder->task_ids, (uint32_t)task->thread.id, task) == 0 &&
	    census_add_thread(&decoder->keeper, &task->thread, &team->team) == 0)
		return TAKE_PTR(task);
	id_map_remove(&decoder->tasks, tid);
	id_map_remove(&decoder->task_ids, (uint32_t)task->thread.id);
	wait_entry_hold(&task->wait, NULL);
	return NULL;
}

// `team` is NULL if there was no memory for it.
static void add_task(struct kd_decoder *decoder, struct kd_team *team, uint64_t tid,
		     const struct thread *thread)
{
	if (team && decoder->tasks.count < decoder->config.max_threads &&
	    create_task(decoder, team, tid, thread))
		return;
	kd_tell_loss(decoder, IDENTITY_EVENTS, 1, decoder->keeper.now);
	if (team)
		remove_team_if_empty(decoder, team);
}

void kd_remove_task(struct kd_decoder *decoder, struct kd_task *task)
{
	struct kd_team *team = kd_team_of(task->thread.team);
	kd_release_samples(decoder, task);
	census_remove_thread(&decoder->keeper, &task->thread);
	id_map_remove(&decoder->tasks, task->tid);
	id_map_remove(&decoder->task_ids, (uint32_t)task->thread.id);
	wait_entry_hold(&task->wait, NULL);
	free(task->held.items);
	free(task);
	remove_team_if_empty(decoder, team);
}

static void remove_tasks_not_in_survey(struct kd_decoder *decoder)
{
	struct team *team = TAILQ_FIRST(&decoder->keeper.census.teams);
	while (team) {
		struct thread *thread = TAILQ_FIRST(&team->threads);
		team = TAILQ_NEXT(team, in_census);
		while (thread) {
			struct kd_task *task = kd_task_of(thread);
			thread = TAILQ_NEXT(thread, in_team);
			if (task->survey != decoder->survey)
				kd_remove_task(decoder, task);
		}
	}
}

void kd_remove_all_tasks(struct kd_decoder *decoder)
{
	decoder->survey++;
	remove_tasks_not_in_survey(decoder);
}

static struct kd_team *fork_team(struct kd_decoder *decoder, const struct kd_fact *fact)
{
	const struct kd_task *creator = kd_find_task(decoder, fact->created.creator);
	const struct team *parent = creator ? creator->thread.team : NULL;
	struct kd_process process = { .pid = fact->created.pid,
				      .parent = parent ? parent->id : 0,
				      .uid = parent ? parent->owner.uid : NO_USER,
				      .gid = parent ? parent->owner.gid : NO_USER,
				      .start_time = decoder->keeper.now };
	kd_copy_name(process.name, fact->data ?: parent ? parent->name : "");
	return add_team(decoder, &process, parent ? parent->args ?: "" : "",
			parent ? kd_team_of(parent) : NULL, 0);
}

void kd_on_new_thread(struct kd_decoder *decoder, struct kd_fact *fact)
{
	if (kd_find_task(decoder, fact->tid))
		return;
	add_task(decoder, kd_find_team(decoder, fact->created.pid) ?: fork_team(decoder, fact),
		 fact->tid,
		 &(struct thread){ .state = B_THREAD_SUSPENDED,
				   .priority = B_NORMAL_PRIORITY,
				   .start_time = decoder->keeper.now });
}

void kd_on_owner(struct kd_decoder *decoder, struct kd_fact *fact)
{
	if (!decoder->config.is_file || fact->args[0] > KD_MAX_PID ||
	    kd_task_or_stand_in(decoder, fact->tid) != &decoder->stranger)
		return;
	struct kd_process process = { .pid = (int32_t)fact->args[0], .uid = NO_USER };
	snprintf(process.name, sizeof(process.name), process.pid ? "unknown" : "kernel_task");
	add_task(decoder,
		 kd_find_team(decoder, process.pid)
			 ?: add_team(decoder, &process, "", NULL, PROFILERD_TASK_PRESENT),
		 fact->tid,
		 &(struct thread){ .state = B_THREAD_READY,
				   .priority = B_NORMAL_PRIORITY,
				   .flags = PROFILERD_TASK_PRESENT });
}

static void rename_task(struct kd_decoder *decoder, struct kd_task *task, const char *name)
{
	name = *name ? name : task->thread.team->name;
	if (strncmp(task->thread.name, name, B_OS_NAME_LENGTH - 1) == 0)
		return;
	kd_copy_name(task->thread.name, name);
	CENSUS_TELL(&decoder->keeper, THREAD_RENAMED, .team = task->thread.team,
		    .thread = &task->thread);
}

static void exec_team(struct kd_decoder *decoder, struct kd_team *team,
		      const struct kd_process *process)
{
	struct thread *thread;
	TAILQ_FOREACH(thread, &team->team.threads, in_team)
		kd_release_samples(decoder, kd_task_of(thread));
	kd_free_images(decoder, &team->team);
	set_program(&team->team, *process->name ? process->name : team->team.name,
		    kd_process_args(process));
	team->team.exit_code = -1;
	team->team.signal = 0;
	team->has_regions = false;
	CENSUS_TELL(&decoder->keeper, TEAM_EXEC, .team = &team->team);
	kd_need_regions(decoder, team);
}

void kd_on_exec(struct kd_decoder *decoder, struct kd_fact *fact)
{
	const struct kd_process *process = fact->data;
	struct kd_team *team = process ? kd_find_team(decoder, process->pid) : NULL;
	if (!team)
		return;
	if (fact->args[0])
		team->team.owner = owner_of(process);
	exec_team(decoder, team, process);
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (!task || task->thread.team != &team->team)
		return;
	task->execs = ++team->execs;
	rename_task(decoder, task, "");
}

void kd_on_thread_name(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (task)
		rename_task(decoder, task, fact->name);
}

// The threads that an exec replaced exit too, under the same pid.
void kd_on_exit_status(struct kd_decoder *decoder, struct kd_fact *fact)
{
	const struct kd_task *task = kd_find_task(decoder, fact->tid);
	struct kd_team *team = task ? kd_team_of(task->thread.team) : NULL;
	if (!team || (uint64_t)team->pid != fact->args[0] || task->execs != team->execs)
		return;
	team->team.signal = (int32_t)(fact->args[1] & 0x7f);
	team->team.exit_code = team->team.signal ? -1 : (int32_t)(fact->args[1] >> 8 & 0xff);
}

void kd_on_thread_gone(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (task)
		kd_remove_task(decoder, task);
}

static void on_process_found(struct kd_decoder *decoder, struct kd_process *process)
{
	free(decoder->found);
	decoder->found = process;
	struct kd_team *team = kd_find_team(decoder, process->pid);
	if (!team || !decoder->survey_mends || !team->pid)
		return;
	team->has_regions = false;
	if (strncmp(team->team.name, process->name, KD_SHORT_NAME_LENGTH) == 0) {
		kd_need_regions(decoder, team);
		return;
	}
	team->team.owner = owner_of(process);
	exec_team(decoder, team, process);
}

static void on_thread_found(struct kd_decoder *decoder, const struct kd_thread *found)
{
	const struct kd_process *process = decoder->found;
	if (!process || process->pid != found->pid || (uint32_t)found->pid > KD_MAX_PID ||
	    !found->tid)
		return;
	if (found->flags & KD_THREAD_IS_IDLE && !found->pid) {
		kd_parser_note_idle(&decoder->parser, found->tid);
		return;
	}
	// Mach calls a thread running whether it has a CPU or waits for one.
	uint8_t state =
		found->run_state == PROFILERD_RUN_RUNNING ? B_THREAD_READY : B_THREAD_WAITING;
	struct kd_task *task = kd_find_task(decoder, found->tid);
	if (task) {
		task->survey = decoder->survey;
		rename_task(decoder, task, found->name);
		kd_adopt_state(decoder, task, state);
		return;
	}
	struct thread thread = { .state = state,
				 .priority = kd_haiku_priority(found->priority),
				 .flags = PROFILERD_TASK_PRESENT,
				 .start_time = process->start_time };
	kd_copy_name(thread.name, found->name);
	struct kd_team *team = kd_find_team(decoder, found->pid);
	if (!team)
		team = add_team(decoder, process, kd_process_args(process),
				process->parent ? kd_find_team(decoder, process->parent) : NULL,
				PROFILERD_TASK_PRESENT);
	add_task(decoder, team, found->tid, &thread);
}

void kd_on_survey_finding(struct kd_decoder *decoder, struct kd_fact *fact)
{
	if (fact->id == KD_FOUND_SURVEY_BEGUN) {
		decoder->survey++;
		decoder->survey_mends = TAKE(decoder->has_gap, false);
	} else if (fact->id == KD_FOUND_PROCESS) {
		on_process_found(decoder, TAKE_PTR(fact->data));
	} else if (fact->id == KD_FOUND_THREAD) {
		on_thread_found(decoder, fact->data);
	} else {
		remove_tasks_not_in_survey(decoder);
	}
}

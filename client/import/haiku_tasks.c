// The teams and threads of a Haiku file. Any event can be missing, since Haiku drops them unmarked.
#include "client/import/haiku_reader.h"
#include "client/model/haiku_file.h"

#define IDLE_THREADS_MAX 256

static struct team *changed_team(struct haiku_reader *reader, uint32_t row)
{
	model_note_change(reader->model, MODEL_TEAMS, row);
	return &reader->model->teams.items[row];
}

static struct thread *changed_thread(struct haiku_reader *reader, uint32_t row)
{
	model_note_change(reader->model, MODEL_THREADS, row);
	return &reader->model->threads.items[row];
}

static uint32_t find_team(const struct haiku_reader *reader, int32_t id)
{
	return (uint32_t)id_map_get_number(&reader->teams, (uint32_t)id);
}

// Only the name, the arguments and where it comes from need be set.
static uint32_t put_team(struct haiku_reader *reader, int32_t id, struct team team)
{
	team.pid = id;
	team.flags = reader->task_flags;
	team.exit_code = -1;
	team.start_time = team.serial ? team.start_time : reader->time;
	team.end_time = TIME_NEVER;
	uint32_t row = model_put_team(reader->model, team);
	must(id_map_set_number(&reader->teams, (uint32_t)id, row));
	return row;
}

static uint32_t team_of(struct haiku_reader *reader, int32_t id)
{
	char name[32];
	snprintf(name, sizeof(name), "unknown team %d", id);
	return find_team(reader, id) ?: put_team(reader, id, (struct team){ .name = name });
}

static void add_team(struct haiku_reader *reader, const struct haiku_event *event)
{
	const char *name = HAIKU_STRING(event, system_profiler_team_added, name);
	size_t room = event->size - offsetof(struct system_profiler_team_added, name);
	// A live team can be announced twice, or after one of its threads.
	struct team team = reader->model->teams.items[find_team(reader, event->team_added.team)];
	team.name = name;
	team.args = name + MIN(event->team_added.args_offset, room);
	put_team(reader, event->team_added.team, team);
}

static void end_team(struct haiku_reader *reader, int32_t id)
{
	uint32_t row = find_team(reader, id);
	if (row)
		changed_team(reader, row)->end_time = reader->time;
	id_map_remove(&reader->teams, (uint32_t)id);
}

static void take_exec(struct haiku_reader *reader, const struct haiku_event *event)
{
	int32_t id = event->team_exec.team;
	struct team team = { .previous = find_team(reader, id),
			     .name = model_intern_wire_name(reader->model,
							    event->team_exec.thread_name),
			     .args = HAIKU_STRING(event, system_profiler_team_exec, args) };
	end_team(reader, id);
	uint32_t row = put_team(reader, id, team);
	const struct haiku_thread *leader = KEYED_FIND(&reader->threads, (uint32_t)id);
	if (!leader || !leader->row)
		return;
	struct thread *thread = changed_thread(reader, leader->row);
	thread->team = row;
	thread->name = team.name;
	import_add(reader->import,
		   (struct event){ reader->time, leader->row, .kind = EVENT_EXEC, .team = row });
}

struct haiku_thread *haiku_thread(struct haiku_reader *reader, int32_t id)
{
	struct haiku_thread *thread = KEYED_AT(&reader->threads, (uint32_t)id);
	if (LIKELY(thread->row))
		return thread;
	char name[32];
	snprintf(name, sizeof(name), "unknown thread %d", id);
	struct thread row = { .tid = id,
			      .flags = reader->task_flags,
			      .start_time = reader->time,
			      .end_time = TIME_NEVER,
			      .name = name };
	*thread = (struct haiku_thread){ thread->key, model_put_thread(reader->model, row),
					 .priority = B_NORMAL_PRIORITY };
	import_add(reader->import,
		   (struct event){ reader->time, thread->row, .kind = EVENT_THREAD_STATE,
				   .found.since = reader->time });
	return thread;
}

// Haiku removes a team before its main thread, whose end is therefore the team's.
void haiku_end_thread(struct haiku_reader *reader, struct haiku_thread *thread)
{
	struct thread *row = changed_thread(reader, thread->row);
	row->end_time = reader->time;
	if (row->team && row->tid == row->pid &&
	    reader->model->teams.items[row->team].end_time != TIME_NEVER)
		changed_team(reader, row->team)->end_time = reader->time;
	import_add(reader->import,
		   (struct event){ reader->time, TAKE(thread->row, 0), .kind = EVENT_THREAD_END });
}

// Idle threads become the stand-ins that every view knows.
static void add_thread(struct haiku_reader *reader,
		       const struct system_profiler_thread_added *added)
{
	const char *name = model_intern_wire_name(reader->model, added->name);
	struct haiku_thread *thread = haiku_thread(reader, added->thread);
	if (thread->removed) {
		haiku_end_thread(reader, thread);
		thread = haiku_thread(reader, added->thread);
	}
	if (TAKE(thread->announced, true))
		return;
	bool is_idle = haiku_names_idle_thread(name) && reader->idle_count < IDLE_THREADS_MAX;
	uint32_t team = is_idle ? 0 : team_of(reader, added->team);
	struct thread *row = changed_thread(reader, thread->row);
	row->name = name;
	row->team = team;
	row->pid = is_idle ? PROFILERD_KERNEL_TEAM : added->team;
	if (is_idle && !thread_is_idle(row))
		row->tid = PROFILERD_IDLE_THREAD(reader->idle_count++);
}

static void remove_thread(struct haiku_reader *reader, int32_t id)
{
	struct haiku_thread *thread = KEYED_FIND(&reader->threads, (uint32_t)id);
	if (!thread || !thread->row)
		return;
	thread->removed = true;
	if (thread->state != B_THREAD_RUNNING)
		haiku_end_thread(reader, thread);
}

void haiku_take_task(struct haiku_reader *reader, const struct haiku_event *event)
{
	switch (event->type) {
	case B_SYSTEM_PROFILER_TEAM_ADDED:
		add_team(reader, event);
		break;
	case B_SYSTEM_PROFILER_TEAM_REMOVED:
		end_team(reader, event->team_removed.team);
		break;
	case B_SYSTEM_PROFILER_TEAM_EXEC:
		take_exec(reader, event);
		break;
	case B_SYSTEM_PROFILER_THREAD_ADDED:
		add_thread(reader, &event->thread_added);
		break;
	case B_SYSTEM_PROFILER_THREAD_REMOVED:
		remove_thread(reader, event->thread_removed.thread);
		break;
	default:
		break;
	}
}

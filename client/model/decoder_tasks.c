// The life cycle of teams, threads and images.
#include <string.h>

#include "client/model/decoder.h"
#include "protocol/event_table.h"

typedef struct system_profiler_event_header wire_event;

#define TAIL_STRING(event, wire, member, skipped) \
	event_string(event, offsetof(__typeof__(*(wire)), member), skipped)

// Both return a row that is about to be changed.
static struct team *changed_team(struct decoder *decoder, const struct live_team *team)
{
	model_note_change(decoder->model, MODEL_TEAMS, team->row);
	return &decoder->model->teams.items[team->row];
}

static struct thread *changed_thread(struct decoder *decoder, const struct live_thread *thread)
{
	model_note_change(decoder->model, MODEL_THREADS, thread->row);
	return &decoder->model->threads.items[thread->row];
}

// Where switches are not followed, a removal comes a while after the end.
static int64_t end_time(const struct decoder *decoder, int64_t start_time, int64_t reported)
{
	return CLAMP(reported, start_time, decoder->time);
}

static void remove_team(struct decoder *decoder, int32_t pid, struct profilerd_team_exit end)
{
	struct live_team *team = decoder_team(decoder, pid);
	if (!team)
		return;
	struct team *row = changed_team(decoder, team);
	row->end_time = end_time(decoder, row->start_time, end.end_time);
	row->exit_code = end.exit_code;
	row->signal = end.signal;
	code_map_clear_space(&decoder->code, &team->space);
	decoder_drop(&decoder->teams, (uint32_t)pid);
	if (pid == decoder->launched_pid)
		decoder_start(decoder);
}

static struct team described_team(const struct decoder *decoder, int32_t pid, const char *name,
				  const char *args)
{
	const struct preamble *preamble = &decoder->preamble;
	return (struct team){
		.pid = pid,
		.parent_pid = preamble->team.parent,
		.cgroup = preamble->team.cgroup,
		.uid = preamble->team.uid,
		.flags = preamble->team.flags,
		.exit_code = -1,
		.start_time =
			MIN(preamble->team.start_time + decoder->time_offset_ns, decoder->time),
		.end_time = TIME_NEVER,
		.name = name,
		.args = args,
	};
}

static void set_process(const struct decoder *decoder, struct live_team *team, int32_t pid)
{
	const struct preamble *preamble = &decoder->preamble;
	team->space.process = (struct jit_process){ pid, preamble->team.inner_pid,
						    preamble->team.uid, preamble->team.start_time };
}

static void add_team(struct decoder *decoder, const wire_event *event)
{
	const struct system_profiler_team_added *wire = profilerd_event_payload(event);
	remove_team(decoder, wire->team,
		    (struct profilerd_team_exit){ .end_time = TIME_NEVER, .exit_code = -1 });
	struct team row = described_team(decoder, wire->team, TAIL_STRING(event, wire, name, 0),
					 TAIL_STRING(event, wire, name, 1));
	const struct live_team *parent =
		row.parent_pid > 0 ? decoder_team(decoder, row.parent_pid) : NULL;
	row.parent = parent ? parent->row : 0;
	struct live_team *team =
		decoder_put(decoder, &decoder->teams, (uint32_t)wire->team, sizeof(*team));
	if (!team)
		return;
	team->row = model_put_team(decoder->model, row);
	set_process(decoder, team, wire->team);
}

static void make_main(struct decoder *decoder, struct live_team *team,
		      const struct live_thread *live)
{
	struct thread *thread = changed_thread(decoder, live);
	team->main_tid = thread->tid;
	thread->flags |= thread_is_main(thread) ? 0 : THREAD_LEADS;
}

// Threads that were found alive come in any order. Of those, the oldest has the lowest id.
static void consider_for_main(struct decoder *decoder, struct live_team *team,
			      const struct live_thread *live)
{
	const struct thread *thread = &decoder->model->threads.items[live->row];
	bool is_older = (thread->flags & PROFILERD_TASK_PRESENT) && thread->tid < team->main_tid &&
			team->main_tid != thread->pid;
	if (thread_is_stand_in(thread) || (team->main_tid && !is_older && !thread_is_main(thread)))
		return;
	const struct live_thread *former = decoder_thread(decoder, team->main_tid);
	if (former)
		changed_thread(decoder, former)->flags &= ~THREAD_LEADS;
	make_main(decoder, team, live);
}

static void follow_exec(struct decoder *decoder, struct live_thread *live, uint32_t team,
			uint16_t cpu)
{
	const struct team *row = &decoder->model->teams.items[team];
	struct thread *thread = changed_thread(decoder, live);
	thread->team = team;
	thread->name = row->name;
	if (live->pid == decoder->launched_pid)
		thread->start_time = decoder->time;
	live->object_key = 0;
	event_list_add(&decoder->events,
		       (struct event){ decoder->time, live->row, cpu, EVENT_EXEC, .team = team });
}

// On macOS an exec makes a thread for the new program, and the others end a moment later.
static void follow_exec_by_new_thread(struct decoder *decoder, struct live_team *team, int32_t pid,
				      uint16_t cpu)
{
	const struct live_thread *newest = NULL;
	ID_MAP_FOREACH(&decoder->threads, entry) {
		struct live_thread *thread = entry->pointer;
		if (thread->pid != pid)
			continue;
		follow_exec(decoder, thread, team->row, cpu);
		newest = !newest || thread->row > newest->row ? thread : newest;
	}
	if (newest)
		make_main(decoder, team, newest);
}

static void take_exec(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const struct system_profiler_team_exec *wire = profilerd_event_payload(event);
	struct live_team *team = decoder_team(decoder, wire->team);
	if (!team)
		return;
	code_map_clear_space(&decoder->code, &team->space);
	set_process(decoder, team, wire->team);

	// The launched child's program was ours: its row is replaced, not followed.
	bool is_launch = wire->team == decoder->launched_pid;
	const char *name = model_intern_wire_name(decoder->model, wire->thread_name);
	struct team row =
		described_team(decoder, wire->team, name, TAIL_STRING(event, wire, args, 0));
	struct team *before = changed_team(decoder, team);
	before->end_time = row.start_time = decoder->time;
	row.flags &= ~PROFILERD_TASK_PRESENT;
	row.parent = before->parent;
	row.previous = is_launch ? 0 : team->row;
	row.serial = is_launch ? before->serial : 0;
	team->row = model_put_team(decoder->model, row);

	struct live_thread *leader = decoder_thread(decoder, wire->team);
	if (leader && leader->pid == wire->team)
		follow_exec(decoder, leader, team->row, cpu);
	else
		follow_exec_by_new_thread(decoder, team, wire->team, cpu);
	if (is_launch)
		decoder_start(decoder);
}

static void remove_thread(struct decoder *decoder, int32_t tid, uint16_t cpu, int64_t ended)
{
	struct live_thread *thread = decoder_thread(decoder, tid);
	if (!thread)
		return;
	struct thread *row = changed_thread(decoder, thread);
	row->end_time = end_time(decoder, row->start_time, ended);
	event_list_add(&decoder->events,
		       (struct event){ decoder->time, thread->row, cpu, EVENT_THREAD_END });
	decoder_drop(&decoder->threads, (uint32_t)tid);
}

static void add_thread(struct decoder *decoder, const struct system_profiler_thread_added *wire,
		       uint16_t cpu)
{
	const struct profilerd_thread_detail *detail = &decoder->preamble.thread;
	struct live_team *team = decoder_team(decoder, wire->team);
	remove_thread(decoder, wire->thread, cpu, TIME_NEVER);
	struct live_thread *thread =
		decoder_put(decoder, &decoder->threads, (uint32_t)wire->thread, sizeof(*thread));
	if (!thread)
		return;
	thread->pid = wire->team;
	thread->priority = (uint8_t)detail->priority;
	// The kernel dates a thread from a moment before it exists, which would be in no state.
	bool is_new =
		detail->state == B_THREAD_SUSPENDED && !(detail->flags & PROFILERD_TASK_PRESENT);
	int64_t start_time = is_new ? decoder->time : detail->start_time + decoder->time_offset_ns;
	thread->row = model_put_thread(
		decoder->model, (struct thread){
					.tid = wire->thread,
					.pid = wire->team,
					.team = team ? team->row : 0,
					.flags = detail->flags,
					.start_time = MIN(start_time, decoder->time),
					.end_time = TIME_NEVER,
					.name = model_intern_wire_name(decoder->model, wire->name),
				});
	if (team)
		consider_for_main(decoder, team, thread);

	struct event found = { decoder->time, thread->row, cpu, EVENT_THREAD_STATE,
			       .found.since = decoder->time };
	if (decoder->model->info.flags & B_SYSTEM_PROFILER_SCHEDULING_EVENTS) {
		// A switch follows, and says on which CPU.
		found.state = (uint8_t)CLAMP(detail->state, B_THREAD_READY, B_THREAD_EXITING);
		found.found.wait_object = decoder_wait_object(decoder, thread, detail->wait_object);
	}
	event_list_add(&decoder->events, found);
}

static struct address_space *space_of(struct decoder *decoder, int32_t pid)
{
	if (pid == PROFILERD_KERNEL_TEAM)
		return &decoder->code.kernel;
	struct live_team *team = decoder_team(decoder, pid);
	return team ? &team->space : NULL;
}

void decoder_take_task(struct decoder *decoder, const wire_event *event, uint16_t cpu)
{
	const void *payload = profilerd_event_payload(event);
	const struct system_profiler_team_removed *gone_team = payload;
	const struct system_profiler_thread_removed *gone_thread = payload;
	const struct system_profiler_image_added *image = payload;
	const struct system_profiler_image_removed *gone_image = payload;
	struct preamble *preamble = &decoder->preamble;
	struct address_space *space;
	switch (event->event) {
	case B_SYSTEM_PROFILER_TEAM_ADDED:
		add_team(decoder, event);
		break;
	case B_SYSTEM_PROFILER_TEAM_EXEC:
		take_exec(decoder, event, cpu);
		break;
	case B_SYSTEM_PROFILER_TEAM_REMOVED:
		remove_team(decoder, gone_team->team, preamble->team_exit);
		break;
	case B_SYSTEM_PROFILER_THREAD_ADDED:
		add_thread(decoder, payload, cpu);
		break;
	case B_SYSTEM_PROFILER_THREAD_REMOVED:
		remove_thread(decoder, gone_thread->thread, cpu, preamble->thread_exit.end_time);
		break;
	case B_SYSTEM_PROFILER_IMAGE_ADDED:
		if ((space = space_of(decoder, image->team)))
			code_map_add_image(&decoder->code, space, &preamble->image, &image->info);
		break;
	case B_SYSTEM_PROFILER_IMAGE_REMOVED:
		if ((space = space_of(decoder, gone_image->team)))
			code_map_remove_image(space, gone_image->image);
		break;
	default:
		break;
	}
}

static void take_team_detail(struct decoder *decoder, const wire_event *event)
{
	const struct profilerd_team_detail *wire = profilerd_event_payload(event);
	decoder_advance(decoder, wire->time);
	decoder->preamble.team = (__typeof__(decoder->preamble.team)){
		wire->start_time,
		wire->parent,
		wire->inner_pid,
		wire->uid,
		wire->flags,
		model_intern_cgroup(decoder->model, TAIL_STRING(event, wire, cgroup, 0)),
	};
}

static void take_move(struct decoder *decoder, const wire_event *event)
{
	const struct profilerd_team_moved *wire = profilerd_event_payload(event);
	const struct live_team *team = decoder_team(decoder, wire->team);
	uint32_t cgroup = model_intern_cgroup(decoder->model, TAIL_STRING(event, wire, cgroup, 0));
	if (team)
		changed_team(decoder, team)->cgroup = cgroup;
}

static void take_rename(struct decoder *decoder, const struct profilerd_thread_renamed *wire)
{
	const struct live_thread *thread = decoder_thread(decoder, wire->thread);
	const char *name = model_intern_wire_name(decoder->model, wire->name);
	if (!thread)
		return;
	changed_thread(decoder, thread)->name = name;
	// Only a thread that has its process's id shares its name: on macOS none does.
	const struct live_team *team = decoder_team(decoder, thread->pid);
	if (team && wire->thread == thread->pid)
		changed_team(decoder, team)->name = name;
}

static void take_kernel_symbol(struct decoder *decoder, const wire_event *event)
{
	const struct profilerd_kernel_symbol *wire = profilerd_event_payload(event);
	const char *name = model_intern_string(decoder->model, TAIL_STRING(event, wire, name, 0));
	code_map_ask(&decoder->code,
		     (struct name_job){ NOTE_KERNEL_SYMBOL, .address = wire->address,
					.distance = wire->size, .time = wire->time, .text = name });
}

void decoder_take_task_record(struct decoder *decoder, const wire_event *event)
{
	const void *payload = profilerd_event_payload(event);
	struct preamble *preamble = &decoder->preamble;
	switch (event_record_type(event)) {
	case PROFILERD_RECORD_TEAM_DETAIL:
		take_team_detail(decoder, event);
		break;
	case PROFILERD_RECORD_TEAM_MOVED:
		take_move(decoder, event);
		break;
	case PROFILERD_RECORD_TEAM_EXIT:
		memcpy(&preamble->team_exit, payload, sizeof(preamble->team_exit));
		decoder_advance(decoder, preamble->team_exit.end_time);
		break;
	case PROFILERD_RECORD_THREAD_DETAIL:
		memcpy(&preamble->thread, payload, sizeof(preamble->thread));
		decoder_advance(decoder, preamble->thread.time);
		break;
	case PROFILERD_RECORD_THREAD_RENAMED:
		take_rename(decoder, payload);
		break;
	case PROFILERD_RECORD_THREAD_EXIT:
		memcpy(&preamble->thread_exit, payload, sizeof(preamble->thread_exit));
		decoder_advance(decoder, preamble->thread_exit.end_time);
		break;
	case PROFILERD_RECORD_IMAGE_DETAIL:
		memcpy(&preamble->image, payload, sizeof(preamble->image));
		break;
	case PROFILERD_RECORD_KERNEL_SYMBOL:
		take_kernel_symbol(decoder, event);
		break;
	default:
		break;
	}
}

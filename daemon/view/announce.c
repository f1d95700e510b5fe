// Writes the events of teams, threads and images, each with its record.
#include <limits.h>
#include <stdio.h>

#include "daemon/view/internal.h"

#define ARGS_MAX (32 * KIB)

static size_t args_length(const struct team *team)
{
	return team->args ? strnlen(team->args, ARGS_MAX) : 0;
}

static const char *cgroup_of(const struct team *team)
{
	return team->cgroup ?: "";
}

// An ordinary user learns nothing of a foreign parent, not even its pid.
static int32_t visible_parent(const struct view *view, const struct team *team)
{
	if (view->scope.caller.sees_everything)
		return team->parent_id;
	const struct team *parent = census_find_team(view->census, team->parent_id);
	return parent && caller_may_see(&view->scope.caller, parent) ? parent->id : 0;
}

static void put_team_detail(struct view *view, const struct team *team, uint32_t flags)
{
	if (!view_has(view, DETAILS))
		return;
	size_t length = strnlen(cgroup_of(team), PATH_MAX);
	struct profilerd_team_detail *detail =
		view_put_detail(view, PROFILERD_RECORD_TEAM_DETAIL, sizeof(*detail) + length + 1);
	detail->team = team->id;
	detail->time = view->time;
	detail->start_time = team->start_time;
	detail->parent = visible_parent(view, team);
	detail->inner_pid = team->inner_pid;
	detail->uid = team->owner.uid;
	detail->flags = flags;
	memcpy(detail->cgroup, cgroup_of(team), length);
}

// The census may have seen the beginning of what this subscriber finds alive.
static uint32_t task_flags(uint32_t flags, bool is_new)
{
	return is_new ? flags : flags | PROFILERD_TASK_PRESENT;
}

void view_tell_team(struct view *view, struct told_team *told)
{
	const struct team *team = told->team;
	told->announced = true;
	if (!view_has(view, TEAMS))
		return;
	bool is_new = !told->listed && TAILQ_EMPTY(&team->threads);
	put_team_detail(view, team, task_flags(team->flags, is_new));

	size_t name_length = strnlen(team->name, B_OS_NAME_LENGTH - 1);
	size_t length = args_length(team);
	struct system_profiler_team_added *added = view_put_event(
		view, B_SYSTEM_PROFILER_TEAM_ADDED, 0, sizeof(*added) + name_length + 1 + length);
	added->team = team->id;
	added->args_offset = (uint16_t)(name_length + 1);
	char *strings = (char *)added + offsetof(struct system_profiler_team_added, name);
	memcpy(strings, team->name, name_length);
	memcpy(strings + added->args_offset, team->args ?: "", length);
}

void view_tell_exec(struct view *view, struct told_team *told)
{
	const struct team *team = told->team;
	told->executed = false;
	if (!view_has(view, TEAMS))
		return;
	put_team_detail(view, team, team->flags & ~PROFILERD_TASK_PRESENT);
	size_t length = args_length(team);
	struct system_profiler_team_exec *exec =
		view_put_event(view, B_SYSTEM_PROFILER_TEAM_EXEC, 0, sizeof(*exec) + length);
	exec->team = team->id;
	copy_text(exec->thread_name, sizeof(exec->thread_name), team->name);
	memcpy((char *)exec + offsetof(struct system_profiler_team_exec, args), team->args ?: "",
	       length);
}

void view_tell_move(struct view *view, struct told_team *told)
{
	told->moved = false;
	size_t length = strnlen(cgroup_of(told->team), PATH_MAX);
	struct profilerd_team_moved *moved =
		view_put_record(view, PROFILERD_RECORD_TEAM_MOVED, sizeof(*moved) + length + 1);
	moved->team = told->team->id;
	moved->time = view->time;
	memcpy(moved->cgroup, cgroup_of(told->team), length);
}

void view_tell_team_end(struct view *view, struct told_team *told, bool exited)
{
	if (!view_has(view, TEAMS))
		return;
	if (view_has(view, DETAILS)) {
		struct profilerd_team_exit *detail =
			view_put_detail(view, PROFILERD_RECORD_TEAM_EXIT, sizeof(*detail));
		detail->team = told->team->id;
		detail->end_time = told->team->end_time ?: view->time;
		detail->exit_code = exited ? told->team->exit_code : -1;
		detail->signal = exited ? told->team->signal : 0;
	}
	struct system_profiler_team_removed *removed =
		view_put_event(view, B_SYSTEM_PROFILER_TEAM_REMOVED, 0, sizeof(*removed));
	removed->team = told->team->id;
}

static void put_thread(struct view *view, const struct thread *thread, uint32_t flags)
{
	if (view_has(view, DETAILS)) {
		bool has_object = thread->state == B_THREAD_WAITING && thread->wait_object &&
				  view_has(view, SCHEDULING);
		if (has_object)
			view_describe_wait_object(view, thread->wait_object);
		struct profilerd_thread_detail *detail =
			view_put_detail(view, PROFILERD_RECORD_THREAD_DETAIL, sizeof(*detail));
		detail->thread = thread->id;
		detail->time = view->time;
		detail->start_time = thread->start_time;
		detail->wait_object = has_object ? thread->wait_object->key : 0;
		detail->state = thread->state;
		detail->priority = thread->priority;
		detail->flags = flags;
	}
	struct system_profiler_thread_added *added =
		view_put_event(view, B_SYSTEM_PROFILER_THREAD_ADDED, 0, sizeof(*added));
	added->team = thread->team->id;
	added->thread = thread->id;
	copy_text(added->name, sizeof(added->name), thread->name);
}

void view_tell_stand_ins(struct view *view)
{
	for (uint32_t i = 0; view_has(view, THREADS) && i < view->stand_in_count; i++) {
		int32_t id = view->threads.items[i].id;
		bool idle = PROFILERD_IS_IDLE_THREAD(id);
		struct thread stand_in = { .id = id,
					   .team = view->census->kernel,
					   .state = B_THREAD_READY,
					   .priority = idle ? B_IDLE_PRIORITY : B_NORMAL_PRIORITY };
		snprintf(stand_in.name, sizeof(stand_in.name), "%s %u",
			 idle ? "idle thread" : "other threads", i / 2 + 1);
		put_thread(view, &stand_in, PROFILERD_TASK_PRESENT | PROFILERD_TASK_KERNEL);
	}
}

void view_tell_thread(struct view *view, const struct thread *thread)
{
	size_t index = view->stand_in_count + thread->slot;
	if (!view_check(view, ARRAY_RESERVE(&view->threads, index + 1)))
		return;
	struct told_thread *told = &view->threads.items[index];
	told->thread = thread;
	told->id = thread->id;
	bool is_new = !view->teams.items[thread->team->slot].listed &&
		      thread->state == B_THREAD_SUSPENDED;
	if (view_has(view, THREADS))
		put_thread(view, thread, task_flags(thread->flags, is_new));
	view_begin_scheduling(view, told);
}

void view_tell_name(struct view *view, struct told_thread *told)
{
	told->renamed = false;
	struct profilerd_thread_renamed *renamed =
		view_put_record(view, PROFILERD_RECORD_THREAD_RENAMED, sizeof(*renamed));
	renamed->thread = told->id;
	renamed->time = view->time;
	copy_text(renamed->name, sizeof(renamed->name), told->thread->name);
}

void view_tell_thread_end(struct view *view, struct told_thread *told)
{
	if (view_has(view, THREADS | DETAILS)) {
		struct profilerd_thread_exit *detail =
			view_put_detail(view, PROFILERD_RECORD_THREAD_EXIT, sizeof(*detail));
		detail->thread = told->id;
		detail->end_time = told->thread->end_time ?: view->time;
	}
	if (view_has(view, THREADS)) {
		struct system_profiler_thread_removed *removed =
			view_put_event(view, B_SYSTEM_PROFILER_THREAD_REMOVED, 0, sizeof(*removed));
		removed->team = told->thread->team->id;
		removed->thread = told->id;
	}
	*told = (struct told_thread){ .listed = told->listed };
}

static void put_image_detail(struct view *view, const struct image *image)
{
	struct profilerd_image_detail *detail =
		view_put_detail(view, PROFILERD_RECORD_IMAGE_DETAIL, sizeof(*detail));
	detail->image = image->id;
	detail->time = view->time;
	detail->size = image->end - image->start;
	detail->file_offset = image->file_offset;
	if (image->file) {
		detail->file = image->file->number;
		detail->build_id_size = image->file->build_id_size;
		memcpy(detail->build_id, image->file->build_id, image->file->build_id_size);
	}
}

void view_tell_image(struct view *view, struct told_team *told, const struct image *image)
{
	view_check(view, id_map_set_number(&told->images, (uint32_t)image->id, 1));
	view_check(view, ledger_add(&view->ledger, image->id, image->file ? image->file->number : 0,
				    view->time));
	if (view_has(view, DETAILS))
		put_image_detail(view, image);
	struct system_profiler_image_added *added =
		view_put_event(view, B_SYSTEM_PROFILER_IMAGE_ADDED, 0, sizeof(*added));
	added->team = told->team->id;
	added->info.id = image->id;
	added->info.type = image->type;
	added->info.device = (int32_t)image->device;
	added->info.node = (int64_t)image->inode;
	added->info.text = image->start;
	added->info.text_size = (int32_t)MIN(image->end - image->start, INT32_MAX);
	copy_text(added->info.name, sizeof(added->info.name), image->path);
}

void view_tell_image_end(struct view *view, struct told_team *told, const struct image *image)
{
	id_map_remove(&told->images, (uint32_t)image->id);
	ledger_retire(&view->ledger, image->id, view->time);
	struct system_profiler_image_removed *removed =
		view_put_event(view, B_SYSTEM_PROFILER_IMAGE_REMOVED, 0, sizeof(*removed));
	removed->team = told->team->id;
	removed->image = image->id;
}

void view_forget_images(struct view *view, struct told_team *told)
{
	ID_MAP_FOREACH(&told->images, entry)
		ledger_retire(&view->ledger, (int32_t)entry->id, view->time);
	id_map_deinit(&told->images);
}

// What the files of the view share.
#pragma once

#include "daemon/view/view.h"

enum {
	TEAMS = B_SYSTEM_PROFILER_TEAM_EVENTS,
	THREADS = B_SYSTEM_PROFILER_THREAD_EVENTS,
	IMAGES = B_SYSTEM_PROFILER_IMAGE_EVENTS,
	SAMPLES = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
	SCHEDULING = B_SYSTEM_PROFILER_SCHEDULING_EVENTS,
	IO = B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS,
	DETAILS = PROFILERD_DETAIL_EVENTS,
	OFFCPU = PROFILERD_OFFCPU_EVENTS,
	SNAPSHOTS = PROFILERD_SNAPSHOT_EVENTS,
};

static inline bool view_has(const struct view *view, uint32_t flags)
{
	return (view->settings.flags & flags) == flags;
}

// Passes on whether an allocation worked. One that did not breaks the stream.
static inline bool view_check(struct view *view, int result)
{
	view->outlet.failed |= result < 0;
	return result >= 0;
}

// Whether an event of this class can be told now. After one no, it stays no until a repair. So
// where a class below life cycle has room, every thread and image in the scope is announced.
static inline bool view_has_room(struct view *view, enum event_class class)
{
	if (UNLIKELY(class < view->shed_below))
		return false;
	if (LIKELY(outlet_has_room(&view->outlet, class)))
		return true;
	view->shed_below = class + 1;
	return false;
}

// Counts events of the kind `flag` as dropped, if the subscriber wants that kind.
void view_shed(struct view *view, uint32_t flag, uint64_t count);
void view_tell_losses(struct view *view);

// Stages a record that only accompanies an event.
static inline void *view_put_detail(struct view *view, uint32_t type, size_t size)
{
	uint32_t *record = outlet_stage(&view->outlet, B_SYSTEM_PROFILER_USER_EVENT, 0, size);
	*record = type;
	return record;
}

static inline void *view_put_record(struct view *view, uint32_t type, size_t size)
{
	view->events++;
	return view_put_detail(view, type, size);
}

static inline void *view_put_event(struct view *view, uint8_t event, uint32_t cpu, size_t size)
{
	if (UNLIKELY(cpu > UINT8_MAX) && view_has(view, DETAILS)) {
		struct profilerd_cpu_number *record =
			view_put_detail(view, PROFILERD_RECORD_CPU_NUMBER, sizeof(*record));
		record->number = cpu;
	}
	view->events++;
	return outlet_stage(&view->outlet, event, (uint8_t)cpu, size);
}

// Copies as much of a string as fits into a zeroed field, and leaves room for the NUL.
static inline void copy_text(char *field, size_t size, const char *text)
{
	memcpy(field, text, strnlen(text, size - 1));
}

// Returns NULL unless the thread is announced. The result is valid until one more is.
static inline struct told_thread *view_find_thread(const struct view *view,
						   const struct thread *thread)
{
	size_t index = view->stand_in_count + thread->slot;
	return index < view->threads.capacity && view->threads.items[index].id
		       ? &view->threads.items[index]
		       : NULL;
}

static inline struct told_thread *view_stand_in(const struct view *view, uint32_t cpu, bool idle)
{
	return &view->threads.items[2 * cpu + !idle];
}

// Whether a thread is in the scope, announced or not. The kernel's two never are.
static inline bool view_holds_thread(const struct view *view, const struct thread *thread)
{
	return thread->slot > STRANGER_THREAD_SLOT && view_holds(view, thread->team);
}

// life_cycle.c
view_handler view_on_team_added, view_on_team_changed, view_on_team_removed, view_on_thread_added,
	view_on_thread_renamed, view_on_thread_removed, view_on_image_added, view_on_image_removed,
	view_on_kernel_symbol;
void view_admit_teams(struct view *view);
void view_list_execs(struct view *view);
// Returns false if the room ran out first.
bool view_repair_teams(struct view *view);

// announce.c: each tells one thing, and notes that it has.
void view_tell_team(struct view *view, struct told_team *told);
void view_tell_exec(struct view *view, struct told_team *told);
void view_tell_move(struct view *view, struct told_team *told);
void view_tell_team_end(struct view *view, struct told_team *told, bool exited);
void view_tell_stand_ins(struct view *view);
void view_tell_thread(struct view *view, const struct thread *thread);
void view_tell_name(struct view *view, struct told_thread *told);
void view_tell_thread_end(struct view *view, struct told_thread *told);
void view_tell_image(struct view *view, struct told_team *told, const struct image *image);
void view_tell_image_end(struct view *view, struct told_team *told, const struct image *image);
void view_forget_images(struct view *view, struct told_team *told);

// scheduling.c
view_handler view_on_switch, view_on_wakeup, view_on_thread_state_found;
void view_describe_wait_object(struct view *view, const struct wait_object *object);
void view_begin_scheduling(struct view *view, struct told_thread *told);
void view_end_scheduling(struct view *view, struct told_thread *told);
void view_open_cpus(struct view *view);
void view_repair_scheduling(struct view *view);

// stacks.c
view_handler view_on_sample, view_on_blocked_stack;
void view_end_wait(struct view *view, struct told_thread *told, const struct bridge_wakeup *wakeup,
		   bool has_room);

// io.c
view_handler view_on_io_scheduled, view_on_io_progress;
void view_tell_devices(struct view *view);

#include "daemon/view/internal.h"

#include <stdlib.h>

int view_init(struct view *view)
{
	uint32_t cpu_count = view->census->cpu_count;
	view->shed_below = CLASS_COUNT;
	view->stand_in_count = 2 * cpu_count;
	view->cpus = calloc(cpu_count, sizeof(*view->cpus));
	if (!view->cpus || ARRAY_RESERVE(&view->threads, view->stand_in_count) < 0)
		return -ENOMEM;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		*view_stand_in(view, cpu, true) =
			(struct told_thread){ .id = PROFILERD_IDLE_THREAD(cpu),
					      .state = TOLD_QUEUED };
		*view_stand_in(view, cpu, false) =
			(struct told_thread){ .id = PROFILERD_OUTSIDE_THREAD(cpu),
					      .state = TOLD_QUEUED };
	}
	view_admit_teams(view);
	return view->outlet.failed ? -ENOMEM : 0;
}

void view_release(struct view *view)
{
	for (size_t slot = 0; slot < view->teams.capacity; slot++)
		id_map_deinit(&view->teams.items[slot].images);
	free(view->teams.items);
	free(view->threads.items);
	free(view->cpus);
	free(view->stale_teams.items);
	free(view->stale_threads.items);
	id_map_deinit(&view->wait_objects);
	id_map_deinit(&view->requests);
	ledger_deinit(&view->ledger);
	scope_deinit(&view->scope);
	outlet_deinit(&view->outlet);
}

static void count_loss(struct view *view, struct untold_loss *loss, uint32_t flags, uint64_t count,
		       int64_t start_time)
{
	flags &= view->settings.flags & ~DETAILS;
	if (!flags || !count || view->phase == VIEW_PREPARING)
		return;
	if (!loss->count)
		loss->start_time = MAX(start_time, view->start_time);
	loss->count += count;
	loss->flags |= flags;
	view->dropped += count;
}

void view_shed(struct view *view, uint32_t flag, uint64_t count)
{
	count_loss(view, &view->ring_loss, flag, count, view->time);
}

static void tell_loss(struct view *view, struct untold_loss *loss, enum profilerd_loss_place place)
{
	if (loss->count && view->settings.marks_losses) {
		struct profilerd_lost *lost =
			view_put_detail(view, PROFILERD_RECORD_LOST, sizeof(*lost));
		lost->flags = loss->flags;
		lost->time = lost->end_time = view->time;
		lost->start_time = loss->start_time;
		lost->count = loss->count;
		lost->place = place;
	}
	*loss = (struct untold_loss){ 0 };
}

void view_tell_losses(struct view *view)
{
	if (view->phase != VIEW_LIVE)
		return;
	tell_loss(view, &view->kernel_loss, PROFILERD_LOST_IN_KERNEL);
	tell_loss(view, &view->ring_loss, PROFILERD_LOST_IN_RING);
}

static void tell_progress(struct view *view)
{
	view->progress_time = view->time;
	if (!view_has(view, DETAILS))
		return;
	struct profilerd_progress *progress =
		view_put_detail(view, PROFILERD_RECORD_PROGRESS, sizeof(*progress));
	progress->time = view->time;
}

static void end_present_state(struct view *view)
{
	view_open_cpus(view);
	view_tell_devices(view);
	tell_progress(view);
	view->phase = VIEW_LIVE;
	view_tell_losses(view);
	view_list_execs(view);
}

static void repair(struct view *view)
{
	view_tell_losses(view);
	view->shed_below = CLASS_LIFE_CYCLE;
	if (view->phase == VIEW_OPENING && view_repair_teams(view))
		end_present_state(view);
	if (view->phase == VIEW_OPENING || !view_repair_teams(view))
		return;
	view_repair_scheduling(view);
	view->shed_below = 0;
}

void view_catch_up(struct view *view)
{
	// Waiting for half the room keeps a slow reader's stream from being all repairs.
	if (view->shed_below && (view->phase == VIEW_OPENING || view->phase == VIEW_LIVE) &&
	    outlet_is_half_empty(&view->outlet))
		repair(view);
}

static void repair_at_once(struct view *view)
{
	size_t backlog = view->outlet.backlog;
	outlet_allow_backlog(&view->outlet, backlog + view->settings.present_state_size);
	repair(view);
	outlet_flush(&view->outlet);
	outlet_allow_backlog(&view->outlet, backlog);
}

void view_open(struct view *view, int64_t time)
{
	view->phase = VIEW_OPENING;
	view->time = view->start_time = time;
	tell_progress(view);
	repair_at_once(view);
	outlet_exempt_unread(&view->outlet);
}

void view_close(struct view *view, int64_t time)
{
	view->time = time;
	repair_at_once(view);
	// The rest of the present state, however much that is, will never be told.
	if (view->phase == VIEW_OPENING)
		count_loss(view, &view->ring_loss, TEAMS | THREADS | IMAGES, 1, view->start_time);
	view->phase = VIEW_LIVE;
	view_tell_losses(view);
	tell_progress(view);
	view->phase = VIEW_CLOSED;
}

static void on_lost(struct view *view, const struct bridge_event *event)
{
	const struct bridge_loss *loss = event->loss;
	count_loss(view, &view->kernel_loss, loss->flags, loss->count, loss->start_time);
	if (view_has_room(view, CLASS_LIFE_CYCLE))
		view_tell_losses(view);
}

static void on_progress(struct view *view, const struct bridge_event *event)
{
	int adopted = scope_adopt_teams(&view->scope, view->census);
	if (view_check(view, adopted) && adopted)
		view_admit_teams(view);
	view_catch_up(view);
	if (view->phase == VIEW_LIVE &&
	    view->time - view->progress_time >= view->settings.progress_period_ns &&
	    view_has_room(view, CLASS_LIFE_CYCLE)) {
		view_tell_losses(view);
		tell_progress(view);
	}
}

// The bridge makes rounds at the shortest period that anyone wants.
static bool takes_snapshot_round(struct view *view)
{
	int64_t period = view->settings.snapshot_period_ns;
	if (view->time == view->snapshot_round)
		return view->takes_snapshot_round;
	view->snapshot_round = view->time;
	view->takes_snapshot_round = view->time >= view->snapshot_due - period / 16;
	if (view->takes_snapshot_round) {
		bool is_late = view->time > view->snapshot_due + period / 2;
		view->snapshot_due = (is_late ? view->time : view->snapshot_due) + period;
	}
	return view->takes_snapshot_round;
}

static void tell_snapshot(struct view *view, uint32_t type, const void *snapshot, size_t size)
{
	if (!view_has(view, SNAPSHOTS) || view->phase == VIEW_PREPARING ||
	    !takes_snapshot_round(view))
		return;
	if (view_has_room(view, CLASS_SCHEDULING))
		memcpy(view_put_record(view, type, size), snapshot, size);
	else
		view_shed(view, SNAPSHOTS, 1);
}

static void on_thread_snapshot(struct view *view, const struct bridge_event *event)
{
	struct profilerd_thread_snapshot snapshot = *event->thread_snapshot;
	snapshot.type = PROFILERD_RECORD_THREAD_SNAPSHOT;
	snapshot.thread = event->thread->id;
	snapshot.time = event->time;
	if (view_holds_thread(view, event->thread))
		tell_snapshot(view, snapshot.type, &snapshot, sizeof(snapshot));
}

static void on_task_snapshot(struct view *view, const struct bridge_event *event)
{
	struct profilerd_task_snapshot snapshot = *event->task_snapshot;
	snapshot.type = PROFILERD_RECORD_TASK_SNAPSHOT;
	snapshot.team = event->team->id;
	snapshot.time = event->time;
	if (view_holds(view, event->team))
		tell_snapshot(view, snapshot.type, &snapshot, sizeof(snapshot));
}

// A device is announced with the first request that the subscriber sees.
static void on_device_added(struct view *view, const struct bridge_event *event)
{
}

view_handler *const view_handlers[] = {
	[BRIDGE_TEAM_ADDED] = view_on_team_added,
	[BRIDGE_TEAM_EXEC] = view_on_team_changed,
	[BRIDGE_TEAM_MOVED] = view_on_team_changed,
	[BRIDGE_TEAM_OWNER_CHANGED] = view_on_team_changed,
	[BRIDGE_TEAM_REMOVED] = view_on_team_removed,
	[BRIDGE_THREAD_ADDED] = view_on_thread_added,
	[BRIDGE_THREAD_RENAMED] = view_on_thread_renamed,
	[BRIDGE_THREAD_STATE_FOUND] = view_on_thread_state_found,
	[BRIDGE_THREAD_REMOVED] = view_on_thread_removed,
	[BRIDGE_IMAGE_ADDED] = view_on_image_added,
	[BRIDGE_IMAGE_REMOVED] = view_on_image_removed,
	[BRIDGE_KERNEL_SYMBOL] = view_on_kernel_symbol,
	[BRIDGE_SWITCH] = view_on_switch,
	[BRIDGE_WAKEUP] = view_on_wakeup,
	[BRIDGE_SAMPLE] = view_on_sample,
	[BRIDGE_BLOCKED_STACK] = view_on_blocked_stack,
	[BRIDGE_DEVICE_ADDED] = on_device_added,
	[BRIDGE_IO_SCHEDULED] = view_on_io_scheduled,
	[BRIDGE_IO_OPERATION_STARTED] = view_on_io_progress,
	[BRIDGE_IO_OPERATION_FINISHED] = view_on_io_progress,
	[BRIDGE_IO_FINISHED] = view_on_io_progress,
	[BRIDGE_THREAD_SNAPSHOT] = on_thread_snapshot,
	[BRIDGE_TASK_SNAPSHOT] = on_task_snapshot,
	[BRIDGE_LOST] = on_lost,
	[BRIDGE_PROGRESS] = on_progress,
};

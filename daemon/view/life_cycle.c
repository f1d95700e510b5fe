// Decides what to tell of teams, threads and images, and when.
#include "daemon/view/internal.h"

static struct told_team *find_team(const struct view *view, const struct team *team)
{
	return view_holds(view, team) ? &view->teams.items[team->slot] : NULL;
}

// The kernel's addresses are a secret, but for the one page that is the same everywhere.
static bool wants_image(const struct view *view, const struct team *team, const struct image *image)
{
	return view_has(view, IMAGES) &&
	       (team->slot != KERNEL_TEAM_SLOT || view->scope.caller.sees_everything ||
		strcmp(image->path, "[vsyscall]") == 0);
}

static void mark_stale(struct view *view, struct told_team *told)
{
	if (!told->listed)
		told->listed = view_check(view, ARRAY_PUSH(&view->stale_teams, told->team->slot));
	view->shed_below = MAX(view->shed_below, CLASS_LIFE_CYCLE);
}

// Whether a change to the team can be told now. If not, it is counted and left to the repair.
static bool may_tell(struct view *view, struct told_team *told, uint32_t flag)
{
	if (view->phase == VIEW_LIVE && !told->listed && view_has_room(view, CLASS_LIFE_CYCLE))
		return true;
	mark_stale(view, told);
	view_shed(view, flag, 1);
	return false;
}

static bool repair_images(struct view *view, struct told_team *told)
{
	for (size_t i = 0; i < told->team->images.count; i++) {
		const struct image *image = told->team->images.items[i];
		if (!wants_image(view, told->team, image) ||
		    id_map_get_number(&told->images, (uint32_t)image->id))
			continue;
		if (!view_has_room(view, CLASS_LIFE_CYCLE))
			return false;
		view_tell_image(view, told, image);
	}
	return true;
}

static bool repair_threads(struct view *view, const struct team *team)
{
	const struct thread *thread;
	TAILQ_FOREACH(thread, &team->threads, in_team) {
		struct told_thread *told = view_find_thread(view, thread);
		if (told && !told->renamed)
			continue;
		if (!view_has_room(view, CLASS_LIFE_CYCLE))
			return false;
		if (told)
			view_tell_name(view, told);
		else
			view_tell_thread(view, thread);
	}
	return true;
}

static bool repair_team(struct view *view, struct told_team *told)
{
	// An exec is no part of the present state; view_list_execs() comes back to it.
	if (told->executed && view->phase == VIEW_OPENING)
		return true;
	if (!view_has_room(view, CLASS_LIFE_CYCLE))
		return false;
	bool is_kernel = told->team->slot == KERNEL_TEAM_SLOT;
	if (!told->announced) {
		view_tell_team(view, told);
		if (is_kernel)
			view_tell_stand_ins(view);
	}
	if (told->executed)
		view_tell_exec(view, told);
	if (told->moved)
		view_tell_move(view, told);
	return repair_images(view, told) && (is_kernel || repair_threads(view, told->team));
}

bool view_repair_teams(struct view *view)
{
	uint32_t *slots = view->stale_teams.items;
	size_t done = 0;
	for (; done < view->stale_teams.count; done++) {
		struct told_team *told = &view->teams.items[slots[done]];
		if (told->team && !repair_team(view, told))
			break;
		told->listed = false;
	}
	view->stale_teams.count -= done;
	if (done)
		memmove(slots, slots + done, view->stale_teams.count * sizeof(*slots));
	return view->stale_teams.count == 0;
}

void view_list_execs(struct view *view)
{
	for (size_t slot = 0; slot < view->teams.capacity; slot++)
		if (view->teams.items[slot].executed)
			mark_stale(view, &view->teams.items[slot]);
}

static void enter_scope(struct view *view, const struct team *team)
{
	if (!view_check(view, ARRAY_RESERVE(&view->teams, team->slot + 1)))
		return;
	struct told_team *told = &view->teams.items[team->slot];
	told->team = team;
	if (may_tell(view, told, TEAMS) && !repair_team(view, told))
		mark_stale(view, told);
	if (team->slot != KERNEL_TEAM_SLOT)
		view->scope_changed(view->context, view, team);
}

static void end_thread(struct view *view, const struct thread *thread)
{
	struct told_thread *told = view_find_thread(view, thread);
	if (!told) {
		view_shed(view, THREADS, 1);
		return;
	}
	// The reader must know of a gap before the switch that is supplied at its end.
	if (view->shed_below > CLASS_SCHEDULING)
		view_tell_losses(view);
	view_end_scheduling(view, told);
	view_tell_thread_end(view, told);
}

static void end_image(struct view *view, struct told_team *told, const struct image *image)
{
	if (id_map_get_number(&told->images, (uint32_t)image->id))
		view_tell_image_end(view, told, image);
	else if (wants_image(view, told->team, image))
		view_shed(view, IMAGES, 1);
}

static void leave_scope(struct view *view, struct told_team *told, bool exited)
{
	const struct thread *thread;
	TAILQ_FOREACH(thread, &told->team->threads, in_team)
		end_thread(view, thread);
	// The team can come back, and without team events nothing else discards its images.
	for (size_t i = 0; !exited && !view_has(view, TEAMS) && i < told->team->images.count; i++)
		end_image(view, told, told->team->images.items[i]);
	view_forget_images(view, told);
	if (told->announced)
		view_tell_team_end(view, told, exited);
	else
		view_shed(view, TEAMS, 1);
	*told = (struct told_team){ .listed = told->listed };
}

void view_admit_teams(struct view *view)
{
	if (!view_holds(view, view->census->kernel))
		enter_scope(view, view->census->kernel);
	const struct team *team;
	TAILQ_FOREACH(team, &view->census->teams, in_census)
		if (!view_holds(view, team) && scope_holds(&view->scope, team))
			enter_scope(view, team);
}

void view_on_team_added(struct view *view, const struct bridge_event *event)
{
	if (view_check(view, scope_add_team(&view->scope, event->team, event->creator)) &&
	    scope_holds(&view->scope, event->team))
		enter_scope(view, event->team);
}

static void on_exec(struct view *view, struct told_team *told)
{
	view_forget_images(view, told);
	told->executed = told->announced;
	if (may_tell(view, told, TEAMS))
		view_tell_exec(view, told);
}

void view_on_team_changed(struct view *view, const struct bridge_event *event)
{
	struct told_team *told = find_team(view, event->team);
	bool belongs = scope_holds(&view->scope, event->team);
	if (!told) {
		if (belongs)
			enter_scope(view, event->team);
	} else if (!belongs) {
		leave_scope(view, told, false);
		view->scope_changed(view->context, view, event->team);
	} else if (event->type == BRIDGE_TEAM_EXEC) {
		on_exec(view, told);
	} else if (event->type == BRIDGE_TEAM_MOVED && view_has(view, TEAMS | DETAILS)) {
		told->moved = told->announced;
		if (may_tell(view, told, TEAMS))
			view_tell_move(view, told);
	}
}

void view_on_team_removed(struct view *view, const struct bridge_event *event)
{
	struct told_team *told = find_team(view, event->team);
	if (told)
		leave_scope(view, told, true);
}

void view_on_thread_added(struct view *view, const struct bridge_event *event)
{
	struct told_team *told = find_team(view, event->thread->team);
	if (told && !view_find_thread(view, event->thread) && may_tell(view, told, THREADS))
		view_tell_thread(view, event->thread);
}

void view_on_thread_renamed(struct view *view, const struct bridge_event *event)
{
	struct told_team *team = find_team(view, event->thread->team);
	if (!team || !view_has(view, THREADS | DETAILS))
		return;
	struct told_thread *told = view_find_thread(view, event->thread);
	if (told)
		told->renamed = true;
	if (may_tell(view, team, THREADS) && told)
		view_tell_name(view, told);
}

void view_on_thread_removed(struct view *view, const struct bridge_event *event)
{
	if (view_holds_thread(view, event->thread))
		end_thread(view, event->thread);
}

void view_on_image_added(struct view *view, const struct bridge_event *event)
{
	struct told_team *told = find_team(view, event->team);
	if (told && wants_image(view, event->team, event->image) &&
	    !id_map_get_number(&told->images, (uint32_t)event->image->id) &&
	    may_tell(view, told, IMAGES))
		view_tell_image(view, told, event->image);
}

void view_on_image_removed(struct view *view, const struct bridge_event *event)
{
	struct told_team *told = find_team(view, event->team);
	if (told)
		end_image(view, told, event->image);
}

void view_on_kernel_symbol(struct view *view, const struct bridge_event *event)
{
	if (!view_has(view, IMAGES | DETAILS) || !view->scope.caller.sees_everything)
		return;
	if (!view_has_room(view, CLASS_LIFE_CYCLE)) {
		view_shed(view, IMAGES, 1);
		return;
	}
	size_t length = strnlen(event->symbol->name, B_PATH_NAME_LENGTH);
	struct profilerd_kernel_symbol *symbol =
		view_put_record(view, PROFILERD_RECORD_KERNEL_SYMBOL, sizeof(*symbol) + length + 1);
	symbol->size = event->symbol->size;
	symbol->time = view->time;
	symbol->address = event->symbol->address;
	memcpy(symbol->name, event->symbol->name, length);
}

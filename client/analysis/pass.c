#include "client/analysis/pass.h"

struct pass pass_over(const struct model *model, const struct selection *selection)
{
	struct pass pass = {
		.model = model,
		.selection = selection,
		.period_start = selection->since,
		.lost_until = INT64_MIN,
	};
	must(ARRAY_PUSH(&pass.actors,
			(struct actor){ .selected = !selection_limits_threads(selection) }));
	return pass;
}

void pass_deinit(struct pass *pass)
{
	free(pass->actors.items);
	free(pass->current.items);
	free(pass->present.items);
	free(pass->observers.items);
	for (int state = 0; state < STATE_COUNT; state++)
		free(pass->on_ended[state].items);
	free(pass->on_began.items);
	free(pass->overtime.creditors.items);
	free(pass->overtime.waits.items);
	free(pass->coming_losses.items);
	*pass = (struct pass){ 0 };
}

void pass_add(struct pass *pass, struct observer *observer)
{
	observer->pass = pass;
	pass->kinds |= observer->kinds;
	must(ARRAY_PUSH(&pass->observers, observer));
	pass->follows_states |= observer->interval_ended || observer->interval_began;
	for (int state = STATE_RUNNING; observer->interval_ended && state < STATE_COUNT; state++) {
		if (!observer->states || (observer->states & STATE_BIT(state)))
			must(ARRAY_PUSH(&pass->on_ended[state], observer));
	}
	if (observer->interval_began)
		must(ARRAY_PUSH(&pass->on_began, observer));
}

uint32_t pass_event_sets(const struct pass *pass)
{
	uint32_t sets = pass->follows_states ? EVENTS_SCHEDULING : 0;
	for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		if (pass->kinds & EVENT_BIT(kind))
			sets |= event_set_of(kind);
	}
	return sets;
}

static void apply_selection(struct pass *pass, struct interval *current)
{
	const struct selection *selection = pass->selection;
	bool real = current->thread &&
		    !thread_is_stand_in(&pass->model->threads.items[current->thread]);
	bool selected = !selection_limits_threads(selection) ||
			(real && selection_has_thread(selection, pass->model, current->thread));
	selected &= !pass->overtime.observer.pass;
	pass->actors.items[current->actor].selected = selected;
	current->selected = selected && real;
}

static void set_team(struct pass *pass, uint32_t thread, uint32_t team)
{
	struct interval *current = &pass->current.items[thread];
	if (current->actor && pass->actors.items[current->actor].team == team)
		return;
	if (!current->actor)
		must(ARRAY_PUSH(&pass->present, thread));
	current->thread = thread;
	current->actor = (uint32_t)pass->actors.count;
	must(ARRAY_PUSH(&pass->actors, (struct actor){ .thread = thread, .team = team }));
	apply_selection(pass, current);
}

static inline struct interval *current_of(struct pass *pass, uint32_t thread, int64_t time)
{
	struct interval *current = &pass->current.items[thread];
	if (UNLIKELY(!current->actor))
		set_team(pass, thread, model_team_at(pass->model, thread, time));
	return current;
}

static inline void clip(const struct pass *pass, struct interval *interval, int64_t time)
{
	interval->end = time;
	interval->spans_loss = interval->since < pass->lost_until;
	interval->brief = time - interval->since < pass->selection->min_duration_ns &&
			  interval->state != STATE_RUNNING;
}

static inline void hand_out(struct pass *pass, struct interval *current, int64_t time)
{
	const observer_list *observers = &pass->on_ended[current->state];
	clip(pass, current, time);
	for (size_t i = 0; i < observers->count; i++) {
		struct observer *observer = observers->items[i];
		if (current->selected || observer->sees_all)
			observer->interval_ended(observer, current);
	}
}

static void announce(struct pass *pass, const struct interval *current)
{
	ARRAY_FOREACH(&pass->on_began, observer) {
		if (current->selected || (*observer)->sees_all)
			(*observer)->interval_began(*observer, current);
	}
}

// What a thread enters.
struct change {
	enum thread_state state;
	uint32_t wait_object, stack;
	bool switched;
};

static inline void change_state(struct pass *pass, struct interval *current, int64_t time,
				struct change change)
{
	hand_out(pass, current, time);
	current->start = current->since = time;
	current->state = (uint8_t)change.state;
	current->wait_object = change.wait_object;
	current->stack = change.stack;
	current->switched = change.switched;
	current->waker = 0;
	current->by_interrupt = current->stack_inferred = false;
	if (UNLIKELY(pass->on_began.count))
		announce(pass, current);
}

// Hands out the interval so far, and lets it go on.
static void cut(struct pass *pass, struct interval *current, int64_t time)
{
	current->partial = true;
	hand_out(pass, current, time);
	current->partial = current->switched = false;
	current->start = time;
}

static inline enum thread_state state_after(uint8_t wire_state)
{
	switch (wire_state) {
	case B_THREAD_WAITING:
	case B_THREAD_SUSPENDED:
		return STATE_BLOCKED;
	case B_THREAD_READY:
		return STATE_PREEMPTED;
	case B_THREAD_RUNNING:
		return STATE_RUNNING;
	default:
		return STATE_ABSENT;
	}
}

static inline void take_switch(struct pass *pass, const struct event *event)
{
	if (LIKELY(event->switched.previous != event->thread)) {
		change_state(pass, current_of(pass, event->switched.previous, event->time),
			     event->time,
			     (struct change){ .state = state_after(event->state),
					      .wait_object = event->switched.wait_object,
					      .switched = true });
	}
	struct interval *next = current_of(pass, event->thread, event->time);
	next->cpu = event->cpu;
	if (LIKELY(next->state != STATE_RUNNING))
		change_state(pass, next, event->time, (struct change){ .state = STATE_RUNNING });
}

static inline void take_wakeup(struct pass *pass, const struct event *event)
{
	struct interval *current = current_of(pass, event->thread, event->time);
	if (current->state != STATE_BLOCKED && current->state != STATE_ABSENT)
		return;
	current->waker = event->wakeup.waker;
	current->by_interrupt = event->wakeup.by_interrupt;
	if (event->wakeup.stack) {
		current->stack = event->wakeup.stack;
		current->stack_inferred = event->wakeup.stack_inferred;
	}
	change_state(pass, current, event->time,
		     (struct change){ .state = STATE_WOKEN, .stack = current->stack });
}

static void take_found_state(struct pass *pass, const struct event *event)
{
	struct interval *current = current_of(pass, event->thread, event->time);
	const struct thread *thread = &pass->model->threads.items[event->thread];
	struct change change = { .state = state_after(event->state),
				 .wait_object = event->found.wait_object,
				 .stack = event->found.stack };
	// A new thread is enqueued within microseconds. That is no wait of its own.
	if (event->state == B_THREAD_SUSPENDED && current->state == STATE_ABSENT &&
	    !(thread->flags & PROFILERD_TASK_PRESENT) &&
	    thread->start_time >= pass->selection->since)
		change.state = STATE_WOKEN;

	bool same = state_is_runnable(change.state) ? state_is_runnable(current->state)
						    : change.state == current->state;
	if (change.state == STATE_RUNNING)
		current->cpu = event->cpu;
	if (!same || event->found.since > current->since)
		change_state(pass, current, event->time, change);
}

static void take_rare_event(struct pass *pass, const struct event *event)
{
	struct interval *current = &pass->current.items[event->thread];
	switch (event->kind) {
	case EVENT_THREAD_STATE:
		take_found_state(pass, event);
		break;
	case EVENT_THREAD_END:
		change_state(pass, current, event->time, (struct change){ .state = STATE_ABSENT });
		break;
	case EVENT_EXEC:
		cut(pass, current, event->time);
		set_team(pass, event->thread, event->team);
		announce(pass, current);
		break;
	case EVENT_BLOCKED_STACK:
		if (current->state == STATE_BLOCKED)
			current->stack = event->sample.stack;
		break;
	default:
		break;
	}
}

static void hand_out_event(struct pass *pass, const struct event *event)
{
	// Where scheduling events are not read, this is what notices an exec.
	if (event->thread && !pass->follows_states)
		set_team(pass, event->thread,
			 model_team_at(pass->model, event->thread, event->time));
	uint32_t actor = event->thread ? current_of(pass, event->thread, event->time)->actor : 0;
	ARRAY_FOREACH(&pass->observers, item) {
		struct observer *observer = *item;
		if ((observer->kinds & EVENT_BIT(event->kind)) &&
		    (observer->sees_all || pass->actors.items[actor].selected))
			observer->event(observer, event, actor);
	}
}

static void close_period(struct pass *pass, int64_t time)
{
	ARRAY_FOREACH(&pass->observers, observer) {
		if ((*observer)->period_ended)
			(*observer)->period_ended(*observer, pass->period_start, time);
	}
	pass->period_start = time;
}

void pass_cut(struct pass *pass, int64_t time)
{
	size_t kept = 0;
	ARRAY_FOREACH(&pass->present, thread) {
		struct interval *current = &pass->current.items[*thread];
		if (current->state == STATE_ABSENT &&
		    pass->model->threads.items[*thread].end_time < time) {
			current->actor = 0;
			continue;
		}
		cut(pass, current, time);
		apply_selection(pass, current); // In a live stream, it may have a new name.
		pass->present.items[kept++] = *thread;
	}
	pass->present.count = kept;
}

void pass_restart(struct pass *pass, const struct model *model)
{
	free(TAKE_PTR(pass->current.items));
	pass->current.count = pass->current.capacity = 0;
	pass->present.count = pass->losses_seen = 0;
	pass->actors.count = 1;
	pass->model = model;
}

const char *pass_actor_name(const struct pass *pass, uint32_t actor)
{
	const struct thread *thread = pass_actor_thread(pass, actor);
	uint32_t team = pass->actors.items[actor].team;
	return team == thread->team ? thread->name : pass->model->teams.items[team].name;
}

static int later_loss_first(const void *left, const void *right)
{
	const struct loss *a = left, *b = right;
	return (a->start_time < b->start_time) - (a->start_time > b->start_time);
}

// A file's losses are all known beforehand, so even intervals that end inside one are marked.
static void note_new_losses(struct pass *pass)
{
	size_t count = pass->coming_losses.count;
	for (; pass->losses_seen < pass->model->losses.count; pass->losses_seen++) {
		const struct loss *loss = &pass->model->losses.items[pass->losses_seen];
		if (loss->flags & HAS_SCHEDULING)
			must(ARRAY_PUSH(&pass->coming_losses, *loss));
	}
	if (pass->coming_losses.count > count)
		qsort(pass->coming_losses.items, pass->coming_losses.count, sizeof(struct loss),
		      later_loss_first);
}

// Returns when the next loss begins.
static int64_t enter_losses(struct pass *pass, int64_t time)
{
	for (; pass->coming_losses.count; pass->coming_losses.count--) {
		const struct loss *loss = &pass->coming_losses.items[pass->coming_losses.count - 1];
		if (loss->start_time >= time)
			return loss->start_time;
		pass->lost_until = MAX(pass->lost_until, loss->end_time);
	}
	return TIME_NEVER;
}

static void advance(struct pass *pass, int64_t time)
{
	int64_t period_end = TIME_NEVER;
	while (pass->period_ns) {
		period_end = pass->period_start + pass->period_ns;
		if (period_end > time || period_end >= pass->selection->until)
			break;
		enter_losses(pass, period_end);
		pass_cut(pass, period_end);
		close_period(pass, period_end);
	}
	int64_t next_loss = enter_losses(pass, time);
	pass->next_alarm = MIN(period_end, next_loss);
}

void pass_feed(struct pass *pass, const struct event_batch *batch)
{
	ARRAY_AT(&pass->current, pass->model->threads.count);
	note_new_losses(pass);
	pass->next_alarm = INT64_MIN;
	for (size_t i = 0; i < batch->count; i++) {
		const struct event *event = &batch->events[i];
		if (UNLIKELY(event->time >= pass->next_alarm))
			advance(pass, event->time);
		if (event->kind == EVENT_SWITCH)
			take_switch(pass, event);
		else if (event->kind == EVENT_WAKEUP)
			take_wakeup(pass, event);
		else
			take_rare_event(pass, event);
		if (pass->kinds & EVENT_BIT(event->kind))
			hand_out_event(pass, event);
	}
	advance(pass, MIN(batch->time, pass->selection->until));
}

void pass_finish(struct pass *pass, int64_t time)
{
	note_new_losses(pass);
	advance(pass, time);
	ARRAY_FOREACH(&pass->present, thread) {
		struct interval *current = &pass->current.items[*thread];
		current->open = true;
		change_state(pass, current, MAX(time, current->start),
			     (struct change){ .state = STATE_ABSENT });
	}
	close_period(pass, time);
	pass->end_time = time;
}

// In overtime, a thread is selected for as long as its wait is open.
static void settle_wait(struct observer *observer, const struct interval *wait)
{
	struct pass *pass = CONTAINER_OF(observer, struct pass, overtime.observer);
	struct interval clipped = pass->overtime.waits.items[wait->thread];
	if (!wait->spans_loss) {
		clipped.stack = wait->stack;
		clipped.stack_inferred = wait->stack_inferred;
		clipped.waker = wait->waker;
		clipped.by_interrupt = wait->by_interrupt;
		clipped.woken_at = wait->waker || wait->by_interrupt ? wait->end : 0;
	}
	ARRAY_FOREACH(&pass->overtime.creditors, creditor)
		(*creditor)->interval_ended(*creditor, &clipped);
	pass->current.items[wait->thread].selected = false;
	pass->overtime.open_waits--;
}

// Leaves the pass with those of `all` that work overtime, or with the others.
static void keep_observers(struct pass *pass, const observer_list *all, bool works_overtime)
{
	pass->observers.count = pass->on_began.count = pass->kinds = 0;
	for (int state = 0; state < STATE_COUNT; state++)
		pass->on_ended[state].count = 0;
	ARRAY_FOREACH(all, observer) {
		if ((*observer)->works_overtime == works_overtime)
			pass_add(pass, *observer);
	}
}

void pass_begin_overtime(struct pass *pass)
{
	int64_t until = pass->selection->until;
	struct overtime *overtime = &pass->overtime;
	note_new_losses(pass);
	advance(pass, until);
	AUTO(array_cleanup) observer_list all = TAKE(pass->observers, (observer_list){ 0 });
	keep_observers(pass, &all, false);
	ARRAY_FOREACH(&pass->present, thread) {
		struct interval *current = &pass->current.items[*thread];
		struct interval clipped = *current;
		clipped.open = true;
		current->selected &= current->state == STATE_BLOCKED;
		if (current->selected) {
			clip(pass, &clipped, MAX(until, clipped.start));
			*ARRAY_AT(&overtime->waits, *thread) = clipped;
			overtime->open_waits++;
		} else {
			hand_out(pass, &clipped, MAX(until, clipped.start));
		}
	}
	close_period(pass, until);

	overtime->creditors = TAKE(pass->on_ended[STATE_BLOCKED], (observer_list){ 0 });
	overtime->observer = (struct observer){ .states = STATE_BIT(STATE_BLOCKED),
						.interval_ended = settle_wait };
	keep_observers(pass, &all, true);
	pass_add(pass, &overtime->observer);
}

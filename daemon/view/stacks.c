// Samples and off-CPU stacks, at the subscriber's rate and depth.
#include "daemon/view/internal.h"

static struct bridge_stack visible_part(const struct view *view, struct bridge_stack stack)
{
	if (!view->scope.caller.sees_everything) {
		stack.frames += stack.kernel_frames;
		stack.frame_count -= stack.kernel_frames;
		stack.kernel_frames = 0;
	}
	if (stack.frame_count > view->settings.stack_depth) {
		stack.frame_count = view->settings.stack_depth;
		stack.kernel_frames = MIN(stack.kernel_frames, stack.frame_count);
		stack.end = PROFILERD_STACK_TOO_DEEP;
	}
	return stack;
}

static size_t frames_size(const struct bridge_stack *stack)
{
	return stack->frame_count * sizeof(*stack->frames);
}

// The bridge samples at the shortest period that anyone wants. The credit is a CPU's, not a
// thread's, so that threads which live for less than a period get their share.
static bool takes_sample(struct view *view, const struct bridge_event *event)
{
	int64_t period = view->settings.sample_period_ns;
	int64_t *credit = &view->cpus[event->cpu].sample_credit_ns;
	*credit += (int64_t)event->stack->period_ns;
	if (*credit < period)
		return false;
	*credit = MIN(*credit - period, period);
	return true;
}

void view_on_sample(struct view *view, const struct bridge_event *event)
{
	bool is_own = view_holds_thread(view, event->thread);
	bool is_stranger =
		event->thread->slot == STRANGER_THREAD_SLOT && scope_is_everything(&view->scope);
	if (!view_has(view, SAMPLES) || !(is_own || is_stranger) || !takes_sample(view, event))
		return;
	if (!view_has_room(view, CLASS_STACKS)) {
		view_shed(view, SAMPLES, 1);
		return;
	}

	struct bridge_stack stack = visible_part(view, *event->stack);
	if (view_has(view, DETAILS)) {
		struct profilerd_sample_detail *detail =
			view_put_detail(view, PROFILERD_RECORD_SAMPLE_DETAIL, sizeof(*detail));
		detail->kernel_frames = (uint16_t)stack.kernel_frames;
		detail->end = stack.end;
		detail->time = view->time;
	}
	struct system_profiler_samples *samples =
		view_put_event(view, B_SYSTEM_PROFILER_SAMPLES, event->cpu,
			       sizeof(*samples) + frames_size(&stack));
	samples->thread = is_own ? event->thread->id : PROFILERD_OUTSIDE_THREAD(event->cpu);
	if (stack.frame_count)
		memcpy(samples->samples, stack.frames, frames_size(&stack));
}

void view_on_blocked_stack(struct view *view, const struct bridge_event *event)
{
	struct told_thread *told = view_find_thread(view, event->thread);
	if (!view_has(view, OFFCPU) || !view_holds_thread(view, event->thread))
		return;
	if (!told || !view_has_room(view, CLASS_STACKS)) {
		view_shed(view, OFFCPU, 1);
		return;
	}

	struct bridge_stack stack = visible_part(view, *event->stack);
	struct profilerd_blocked_stack *blocked = view_put_record(
		view, PROFILERD_RECORD_BLOCKED_STACK, sizeof(*blocked) + frames_size(&stack));
	blocked->thread = told->id;
	blocked->time = view->time;
	blocked->kernel_frames = (uint16_t)stack.kernel_frames;
	blocked->end = stack.end;
	if (stack.frame_count)
		memcpy(blocked->frames, stack.frames, frames_size(&stack));
	told->has_stack = true;
}

// The bridge's slots are shared by all subscribers. This one is referred to a slot only if it got
// the stack that is there now. `told` can be NULL where there is no room.
void view_end_wait(struct view *view, struct told_thread *told, const struct bridge_wakeup *wakeup,
		   bool has_room)
{
	if (wakeup->duration_ns >= 0 && !has_room)
		view_shed(view, OFFCPU, 1);
	if (!told)
		return;
	bool has_stack = told->has_stack;
	told->has_stack = false;
	if (wakeup->duration_ns < 0)
		return;

	uint32_t bit = wakeup->slot < PROFILERD_STACK_SLOTS ? 1U << wakeup->slot : 0;
	if (!wakeup->inferred)
		told->stack_slots = (told->stack_slots & ~bit) | (has_stack && has_room ? bit : 0);
	if (!has_room)
		return;
	bool names_slot = told->stack_slots & bit && !(wakeup->inferred && has_stack);
	struct profilerd_blocked_time *blocked =
		view_put_record(view, PROFILERD_RECORD_BLOCKED_TIME, sizeof(*blocked));
	blocked->thread = told->id;
	blocked->duration_ns = MIN(wakeup->duration_ns, view->time - view->start_time);
	blocked->slot = names_slot ? wakeup->slot : PROFILERD_NO_STACK_SLOT;
	blocked->inferred = !has_stack;
}

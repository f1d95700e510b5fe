#include "client/analysis/history.h"

#include <string.h>

#define FEWEST_WORTH_FORGETTING 256

size_t history_count_before(const void *rows, size_t count, size_t row_size, int64_t time)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (*(const int64_t *)((const char *)rows + middle * row_size) < time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

// Looks at every thread, so it does that only once in as many steps.
static int64_t horizon_at(struct history *history, int64_t time)
{
	const struct pass *pass = history->observer.pass;
	if (history->step_count - history->horizon_step_count < pass->present.count)
		return history->horizon;
	history->horizon_step_count = history->step_count;
	history->horizon = time;
	ARRAY_FOREACH(&pass->present, thread) {
		const struct interval *current = &pass->current.items[*thread];
		if (current->selected && current->state == STATE_BLOCKED)
			history->horizon = MIN(history->horizon, current->start);
	}
	return history->horizon;
}

// Returns how many rows are left. The last before the horizon stays, since a step reaches past it.
static size_t forget(void *rows, size_t count, size_t row_size, int64_t horizon)
{
	size_t old = history_count_before(rows, count, row_size, horizon);
	if (old < count / 2)
		return count;
	memmove(rows, (char *)rows + (old - 1) * row_size, (count - old + 1) * row_size);
	return count - old + 1;
}

#define REMEMBER(history, array, time, ...)                                                     \
	do {                                                                                    \
		if ((array)->count == (array)->capacity &&                                      \
		    (array)->count >= FEWEST_WORTH_FORGETTING)                                  \
			(array)->count =                                                        \
				forget((array)->items, (array)->count, sizeof(*(array)->items), \
				       horizon_at(history, time));                              \
		must(ARRAY_PUSH(array, __VA_ARGS__));                                           \
	} while (0)

static uint32_t intern_activity(struct history *history, struct activity wanted)
{
	wanted.key = id_mix(id_mix(0, key_pair(wanted.actor, wanted.state)),
			    key_pair(wanted.wait_object, wanted.stack));
	struct activity *activity = KEYED_AT(&history->activities, wanted.key);
	if (!activity->actor)
		*activity = wanted;
	return (uint32_t)(activity - history->activities.items);
}

static void begin_step(struct observer *observer, const struct interval *interval)
{
	struct history *history = CONTAINER_OF(observer, struct history, observer);
	if (thread_is_stand_in(pass_actor_thread(observer->pass, interval->actor)))
		return;
	struct thread_history *thread = ARRAY_AT(&history->threads, interval->thread);
	struct activity activity = {
		.actor = interval->actor,
		.state = state_is_runnable(interval->state) ? STATE_WOKEN : interval->state,
	};
	thread->is_new = !thread->steps.count && interval->state == STATE_WOKEN;
	history->step_count++;
	REMEMBER(history, &thread->steps, interval->start,
		 (struct step){ interval->start, intern_activity(history, activity) });
}

static void end_step(struct observer *observer, const struct interval *interval)
{
	struct history *history = CONTAINER_OF(observer, struct history, observer);
	struct thread_history *thread = ARRAY_AT(&history->threads, interval->thread);
	if (!thread->steps.count)
		return;
	struct step *step = &thread->steps.items[thread->steps.count - 1];
	if (interval->spans_loss) {
		step->activity =
			intern_activity(history, (struct activity){ .actor = interval->actor });
	} else if (interval->state == STATE_BLOCKED) {
		step->waker = interval->waker;
		step->activity = intern_activity(
			history, (struct activity){ .actor = interval->actor,
						    .wait_object = interval->wait_object,
						    .stack = interval->stack,
						    .state = STATE_BLOCKED });
		if (interval->start > observer->pass->selection->until)
			return;
		history->activities.items[step->activity].count++;
		history->activities.items[step->activity].total_ns +=
			interval->end - interval->start;
	}
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct history *history = CONTAINER_OF(observer, struct history, observer);
	struct thread_history *thread = ARRAY_AT(&history->threads, event->thread);
	if (event->kind == EVENT_SAMPLE)
		REMEMBER(history, &thread->samples, event->time,
			 (struct past_sample){ event->time, event->sample.stack });
	else if (event->kind == EVENT_IO_END)
		REMEMBER(history, &history->requests, event->time,
			 (struct past_request){ event->time, event->io->transferred, actor,
						event->io->device });
	else if (thread->is_new)
		thread->creator = event->wakeup.waker;
}

void history_observe(struct history *history, struct pass *pass)
{
	history->horizon = INT64_MIN;
	history->observer = (struct observer){
		.sees_all = true,
		.works_overtime = true,
		.interval_began = begin_step,
		.interval_ended = end_step,
		.kinds =
			EVENT_BIT(EVENT_SAMPLE) | EVENT_BIT(EVENT_IO_END) | EVENT_BIT(EVENT_WAKEUP),
		.event = take_event,
	};
	pass_add(pass, &history->observer);
}

void history_deinit(struct history *history)
{
	ARRAY_FOREACH(&history->threads, thread) {
		free(thread->steps.items);
		free(thread->samples.items);
	}
	free(history->threads.items);
	free(history->requests.items);
	keyed_deinit(&history->activities);
}

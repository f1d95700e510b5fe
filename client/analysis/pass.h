// One pass over events, live or from a file. It holds the thread-state machine, which divides each
// thread's life into intervals, and hands intervals and events to observers: the analyses.
//
//	AUTO(pass_deinit) struct pass pass = pass_over(model, &selection);
//	thread_times_observe(&times, &pass);
//	pass_feed(&pass, &batch); ...
//	pass_finish(&pass, selection.until);
#pragma once

#include "base/cleanup.h"
#include "client/analysis/histogram.h"
#include "client/analysis/keyed.h"
#include "client/model/event.h"
#include "client/model/model.h"
#include "client/model/selection.h"

enum thread_state {
	STATE_ABSENT, // not begun, ended, or not known; such time makes no interval
	STATE_RUNNING,
	STATE_WOKEN, // runnable since its wait ended, or since it was created
	STATE_PREEMPTED, // runnable since it lost its CPU
	STATE_BLOCKED,
	STATE_COUNT,
};

static inline bool state_is_runnable(enum thread_state state)
{
	return state == STATE_WOKEN || state == STATE_PREEMPTED;
}

static inline const char *state_name(enum thread_state state)
{
	static const char *const names[STATE_COUNT] = { "unknown", "running", "runnable",
							"runnable", "blocked" };
	return names[state];
}

// A thread while it runs one program. An exec makes it a new actor. Actor 0 is nobody.
struct actor {
	uint32_t thread, team;
	bool selected;
};

// Time that a thread spent in one state, clipped to the range.
struct interval {
	int64_t start, end;
	int64_t since; // before `start` if earlier pieces have been handed out
	int64_t woken_at; // if it is open, and a wake-up ended it in overtime; else 0
	uint32_t thread, actor;
	uint32_t wait_object; // when BLOCKED; 0 if unknown
	uint32_t stack; // when BLOCKED or WOKEN; 0 if unknown
	uint32_t waker; // the thread that ended a BLOCKED interval; else 0
	uint16_t cpu; // where it ran, or went on to run
	uint8_t state; // enum thread_state
	bool selected; // a real thread, and in the selection
	bool switched; // began with a switch in the range: it counts as a block or a preemption
	bool partial; // another piece follows: after an exec, or in the next period
	bool open; // had not ended when the range did
	bool spans_loss; // events are missing, so the thread may have changed state unseen
	bool brief; // shorter than the selection's minimum
	bool by_interrupt, stack_inferred;
};

// Whether its length, end - since, belongs in a distribution.
static inline bool interval_is_measured(const struct interval *interval)
{
	return !(interval->partial | interval->spans_loss | interval->brief) &&
	       (!interval->open || interval->end > interval->since);
}

#define EVENT_BIT(kind) (1U << (kind))
#define STATE_BIT(state) (1U << (state))

// An analysis embeds one of these. Every hook is optional.
struct observer {
	// Whether it also gets stand-ins, and threads outside the selection.
	bool sees_all;
	bool works_overtime; // see pass_begin_overtime()
	uint32_t states; // STATE_BIT() of those that interval_ended wants; 0 for all
	void (*interval_ended)(struct observer *observer, const struct interval *interval);
	// A time index calls this for whole intervals that differ from `like` only in their times.
	void (*intervals_summed)(struct observer *observer, const struct interval *like,
				 const struct packed_histogram *lengths);
	// Also for STATE_ABSENT. Only what is known at the start is filled in.
	void (*interval_began)(struct observer *observer, const struct interval *interval);
	// For the kinds in `kinds`, after the intervals that the event ends and begins.
	uint32_t kinds;
	void (*event)(struct observer *observer, const struct event *event, uint32_t actor);
	void (*period_ended)(struct observer *observer, int64_t start, int64_t end);

	const struct pass *pass; // set by pass_add()
};

typedef ARRAY(struct observer *) observer_list;

struct pass {
	const struct model *model;
	const struct selection *selection;
	// If set before the first batch, every interval is cut at each multiple of it.
	int64_t period_ns;
	ARRAY(struct actor) actors;

	ARRAY(struct interval) current; // by thread
	ARRAY(uint32_t) present; // threads that may have an open interval
	observer_list observers, on_ended[STATE_COUNT], on_began;
	bool follows_states;
	uint32_t kinds;
	int64_t period_start;
	int64_t next_alarm; // when a period ends or a loss begins
	int64_t lost_until;
	ARRAY(struct loss) coming_losses; // the latest first
	size_t losses_seen;
	int64_t end_time; // as pass_finish() got it

	struct overtime {
		struct observer observer;
		observer_list creditors; // who have yet to get the open waits
		ARRAY(struct interval) waits; // by thread, as they were at the end of the range
		size_t open_waits;
	} overtime;
};

// The model and the selection outlive the pass, and it outlives the use of its observers' results.
struct pass pass_over(const struct model *model, const struct selection *selection);
void pass_deinit(struct pass *pass);
void pass_add(struct pass *pass, struct observer *observer);

// The EVENTS_* that its observers need.
uint32_t pass_event_sets(const struct pass *pass);

void pass_feed(struct pass *pass, const struct event_batch *batch);

// Ends the intervals that are still open, and the last period.
void pass_finish(struct pass *pass, int64_t time);

// Ends the range but for the waits of selected threads, to learn how those end. Events after the
// range can follow while `overtime.open_waits` is above 0, and then pass_finish(). Only observers
// that work overtime see them. The others get each wait as it ends: clipped and open, but with its
// stack and its waker.
void pass_begin_overtime(struct pass *pass);

// No id survives live_renew(). Before it, cut every interval and use the results; after it, restart
// with the new model.
void pass_cut(struct pass *pass, int64_t time);
void pass_restart(struct pass *pass, const struct model *model);

// Its thread's name; before an exec, that of the program.
const char *pass_actor_name(const struct pass *pass, uint32_t actor);

static inline const struct thread *pass_actor_thread(const struct pass *pass, uint32_t actor)
{
	return &pass->model->threads.items[pass->actors.items[actor].thread];
}

static inline bool model_has(const struct model *model, uint32_t flags)
{
	return model->info.flags & flags;
}

#define HAS_SAMPLES B_SYSTEM_PROFILER_SAMPLING_EVENTS
#define HAS_SCHEDULING B_SYSTEM_PROFILER_SCHEDULING_EVENTS
#define HAS_IO B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS

static inline int64_t pass_duration(const struct pass *pass)
{
	return pass->selection->until - pass->selection->since;
}

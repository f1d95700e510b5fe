// One subscriber's picture of the system. It turns the bridge's events into that subscriber's
// stream, and keeps the stream's promises whatever the kernel or a full ring has left out.
//
// The view remembers what it has told. When the outlet is full it counts what it sheds, and notes
// which teams and threads have changed; once there is room, it tells the difference from the
// census. The present state is that same repair, from an empty picture. Only removals are never
// shed: there are no more of them than the subscriber already knows of.
#pragma once

#include "daemon/view/ledger.h"
#include "daemon/view/outlet.h"
#include "daemon/view/scope.h"
#include "kernel-bridge/bridge_event.h"

struct view_settings {
	uint32_t flags;
	uint32_t stack_depth;
	int64_t sample_period_ns, snapshot_period_ns, progress_period_ns;
	size_t max_wait_objects;
	bool marks_losses; // with records, even without PROFILERD_DETAIL_EVENTS
	// So much of the present state can wait for the reader while live events queue up behind
	// it. A larger one is paced by the reader, and the events that pass meanwhile count as
	// lost.
	size_t present_state_size;
};

enum told_state {
	TOLD_BLOCKED,
	TOLD_QUEUED,
	TOLD_RUNNING,
};

struct told_thread {
	const struct thread *thread; // NULL for a stand-in
	int32_t id; // 0 until it is announced
	uint32_t cpu; // when running
	uint32_t stack_slots; // a bit for each whose stack the subscriber has
	uint8_t state; // enum told_state
	bool has_stack; // of its present wait
	bool renamed; // since it was last told
	bool listed; // in stale_threads; this belongs to the slot, not to the thread
};

struct told_team {
	const struct team *team; // NULL outside the scope
	struct id_map images;
	bool announced;
	bool executed, moved; // since it was last told
	bool listed; // in stale_teams; this belongs to the slot, not to the team
};

struct told_cpu {
	uint32_t running; // an index in `threads`
	int64_t sample_credit_ns;
};

struct untold_loss {
	uint64_t count;
	uint32_t flags;
	int64_t start_time;
};

enum view_phase {
	VIEW_PREPARING, // follows its scope, and tells nothing
	VIEW_OPENING, // tells the present state
	VIEW_LIVE,
	VIEW_CLOSED,
};

struct view {
	struct outlet outlet;
	struct view_settings settings;
	int64_t time;
	enum view_phase phase;
	unsigned shed_below; // the classes below this are shed

	// Two stand-ins for each CPU, and from `stand_in_count` on the census's threads by slot.
	ARRAY(struct told_thread) threads;
	uint32_t stand_in_count;
	struct told_cpu *cpus;
	ARRAY(struct told_team) teams; // by slot
	struct id_map wait_objects, requests;
	size_t device_count;
	struct ledger ledger;

	const struct census *census;
	struct scope scope;
	// Called when a team has entered or left the scope.
	void (*scope_changed)(void *context, const struct view *view, const struct team *team);
	void *context;

	// Those of which something is untold. Teams are repaired in order.
	ARRAY(uint32_t) stale_teams, stale_threads;
	struct untold_loss kernel_loss, ring_loss;

	uint64_t events, dropped; // neither counts progress, losses, or records that precede events
	int64_t start_time, progress_time;
	int64_t snapshot_due, snapshot_round;
	bool takes_snapshot_round;
};

// The caller has set `outlet`, `settings`, `scope`, `census` and the callback in a zeroed view,
// which then owns the outlet and the scope. Returns 0 or -ENOMEM.
int view_init(struct view *view);
void view_release(struct view *view);

// Begins and ends the stream. Call these and view_catch_up() only between the bridge's events, or
// on those that change nothing in the census.
void view_open(struct view *view, int64_t time);
void view_close(struct view *view, int64_t time);

// Repairs what it can, after the outlet has gained room.
void view_catch_up(struct view *view);

// For every type of event up to BRIDGE_PROGRESS.
typedef void view_handler(struct view *view, const struct bridge_event *event);
extern view_handler *const view_handlers[BRIDGE_PROGRESS + 1];

static inline void view_deliver(struct view *view, const struct bridge_event *event)
{
	view->time = event->time;
	view_handlers[event->type](view, event);
}

static inline bool view_holds(const struct view *view, const struct team *team)
{
	return team->slot < view->teams.capacity && view->teams.items[team->slot].team;
}

#include "client/analysis/causes.h"

#define MAX_DEPTH 64
// Many threads that wait for one busy thread would each walk all of its past.
#define FREE_STEPS 20000000
#define STEPS_PER_STEP 16

struct charged_actor {
	uint64_t key;
	int64_t total_ns;
	uint64_t direct_waits, indirect_waits;
	uint64_t last_wait;
	struct vote through;
};

// One wait being followed.
struct inquiry {
	struct causes *causes;
	struct site_causes *site;
	int64_t end; // Later wake-ups make links, but later time is not charged.
	uint32_t waker_actor;
};

static int64_t chargeable(const struct inquiry *inquiry, int64_t from, int64_t until)
{
	return MAX(MIN(until, inquiry->end) - from, 0);
}

static void charge_actor(struct inquiry *inquiry, uint32_t actor, int64_t from, int64_t until)
{
	if (!inquiry->waker_actor)
		inquiry->waker_actor = actor;
	if (from >= inquiry->end)
		return;
	int64_t length = chargeable(inquiry, from, until);
	struct charged_actor *charged = KEYED_AT(&inquiry->site->actors, actor);
	const struct actor *actors = inquiry->causes->observer.pass->actors.items;
	bool direct = actors[actor].thread == actors[inquiry->waker_actor].thread;
	charged->total_ns += length;
	if (!direct)
		vote_cast(&charged->through, inquiry->waker_actor, length);
	if (charged->last_wait != inquiry->causes->wait_count) {
		charged->last_wait = inquiry->causes->wait_count;
		charged->direct_waits += direct;
		charged->indirect_waits += !direct;
	}
}

static void charge_step(struct inquiry *inquiry, const struct thread_history *thread,
			const struct step *step, int64_t from, int64_t until)
{
	const struct activity *activity =
		&inquiry->causes->history.activities.items[step->activity];
	charge_actor(inquiry, activity->actor, from, until);
	if (from >= inquiry->end)
		return;
	until = MIN(until, inquiry->end);
	tally_add(&inquiry->site->charges, step->activity, until - from);
	if (activity->state != STATE_RUNNING)
		return;
	size_t i = COUNT_BEFORE(&thread->samples, from);
	for (; i < thread->samples.count && thread->samples.items[i].time < until; i++) {
		tally_add(&inquiry->site->samples,
			  key_pair(activity->actor, thread->samples.items[i].stack), 1);
		inquiry->causes->steps_taken++;
	}
}

// A kernel thread that sleeps until an interrupt only passes that on.
static bool relays_interrupt(const struct pass *pass, const struct activity *activity)
{
	return activity->state == STATE_BLOCKED &&
	       (pass_actor_thread(pass, activity->actor)->flags & PROFILERD_TASK_KERNEL) &&
	       pass->model->wait_objects.items[activity->wait_object].kind != PROFILERD_WAIT_IO;
}

// The part of a wait that has yet to be charged, and the thread that ended it.
struct lead {
	uint32_t thread; // 0 if there is none
	uint32_t wait_object;
	int64_t from, until;
};

static void follow(struct inquiry *inquiry, struct lead lead, int depth);

// Charges the thread's steps, from the last backwards. Returns the lead that takes over from it.
static struct lead follow_thread(struct inquiry *inquiry, struct lead lead, int depth)
{
	const struct history *history = &inquiry->causes->history;
	const struct pass *pass = history->observer.pass;
	const struct thread_history *thread = &history->threads.items[lead.thread];
	bool on_lock =
		pass->model->wait_objects.items[lead.wait_object].kind == PROFILERD_WAIT_FUTEX;
	bool has_run = false;
	int64_t woken_at = lead.until;

	for (size_t i = COUNT_BEFORE(&thread->steps, lead.until); i && lead.until > lead.from;
	     i--) {
		const struct step *step = &thread->steps.items[i - 1];
		const struct activity *activity = &history->activities.items[step->activity];
		int64_t from = MAX(step->start, lead.from);
		inquiry->causes->steps_taken++;
		has_run |= activity->state == STATE_RUNNING;
		if (!has_run) {
			// A wake-up can arrive after its sender has left the CPU.
			charge_actor(inquiry, activity->actor, from, lead.until);
		} else if (step->waker && on_lock && activity->wait_object == lead.wait_object) {
			// It only passed the lock on. Before it queued, it had no part in this
			// wait.
			lead.thread = step->waker;
			return lead;
		} else if (step->waker && depth < MAX_DEPTH) {
			follow(inquiry,
			       (struct lead){ step->waker, activity->wait_object, from,
					      lead.until },
			       depth + 1);
		} else if (relays_interrupt(pass, activity)) {
			inquiry->site->interrupt_ns += chargeable(inquiry, from, lead.until);
		} else {
			charge_step(inquiry, thread, step, from, lead.until);
		}
		lead.until = from;
	}
	lead.thread = lead.until < woken_at ? thread->creator : 0;
	return lead;
}

static void follow(struct inquiry *inquiry, struct lead lead, int depth)
{
	const struct pass *pass = inquiry->causes->observer.pass;
	while (lead.from < lead.until) {
		if (thread_is_stand_in(&pass->model->threads.items[lead.thread])) {
			charge_actor(inquiry, pass->current.items[lead.thread].actor, lead.from,
				     lead.until);
			return;
		}
		if (!lead.thread || lead.thread >= inquiry->causes->history.threads.count) {
			inquiry->site->unknown_ns += chargeable(inquiry, lead.from, lead.until);
			return;
		}
		lead = follow_thread(inquiry, lead, depth);
	}
}

// Counts only a device that served the thread itself during the wait.
static void note_traffic(struct causes *causes, struct site_causes *site,
			 const struct interval *wait)
{
	const struct history *history = &causes->history;
	size_t first = COUNT_BEFORE(&history->requests, wait->start);
	uint32_t device = 0;
	for (size_t i = first; i < history->requests.count; i++) {
		if (history->requests.items[i].actor == wait->actor)
			device = history->requests.items[i].device;
	}
	for (size_t i = first; device && i < history->requests.count; i++) {
		const struct past_request *request = &history->requests.items[i];
		if (request->device == device && request->end_time <= wait->end)
			tally_add(&site->traffic, key_pair(device, request->actor),
				  (int64_t)request->bytes);
	}
	causes->steps_taken += history->requests.count - first;
}

static void take_wait(struct observer *observer, const struct interval *wait)
{
	if (wait->brief)
		return;
	struct causes *causes = CONTAINER_OF(observer, struct causes, observer);
	struct site_causes *site = KEYED_AT(
		&causes->sites, wait_site(&causes->wait_sites, wait->wait_object, wait->stack));
	bool affordable =
		causes->steps_taken < FREE_STEPS + STEPS_PER_STEP * causes->history.step_count;
	int64_t length = wait->end - wait->start;
	causes->wait_count++;
	if (affordable &&
	    observer->pass->model->wait_objects.items[wait->wait_object].kind == PROFILERD_WAIT_IO)
		note_traffic(causes, site, wait);

	if (wait->spans_loss)
		site->unknown_ns += length;
	else if (wait->open && !wait->woken_at)
		site->open_ns += length;
	else if (wait->by_interrupt)
		site->interrupt_ns += length;
	else if (!affordable)
		site->skipped_ns += length;
	else
		follow(&(struct inquiry){ causes, site, wait->end },
		       (struct lead){ wait->waker, wait->wait_object, wait->start,
				      wait->woken_at ?: wait->end },
		       0);
}

void causes_observe(struct causes *causes, struct pass *pass)
{
	history_observe(&causes->history, pass);
	causes->wait_sites.model = pass->model;
	causes->observer = (struct observer){ .states = STATE_BIT(STATE_BLOCKED),
					      .interval_ended = take_wait };
	pass_add(pass, &causes->observer);
}

void causes_deinit(struct causes *causes)
{
	ARRAY_FOREACH(&causes->sites, site) {
		keyed_deinit(&site->actors);
		keyed_deinit(&site->charges);
		keyed_deinit(&site->samples);
		keyed_deinit(&site->traffic);
	}
	keyed_deinit(&causes->sites);
	wait_sites_deinit(&causes->wait_sites);
	history_deinit(&causes->history);
}

const struct site_causes *causes_at(const struct causes *causes, uint64_t site)
{
	return KEYED_FIND(&causes->sites, site);
}

// The culprits of one site, while they are gathered.
struct lineup {
	culprit_list culprits;
	struct id_map membership, places;
};

static struct culprit *culprit_of(struct lineup *lineup, uint32_t actor)
{
	uint64_t crowd = id_map_get_number(&lineup->membership, actor);
	return ARRAY_AT(&lineup->culprits, id_map_get_number(&lineup->places, crowd) - 1);
}

static void gather_actors(struct lineup *lineup, const struct pass *pass,
			  const struct site_causes *site)
{
	AUTO(keyed_deinit) tally actors = { 0 };
	ARRAY_FOREACH(&site->actors, charged)
		tally_add(&actors, charged->key, charged->total_ns);
	AUTO(keyed_deinit) crowd_table crowds = crowds_of(pass, &actors, &lineup->membership);
	ARRAY_FOREACH(&crowds, crowd) {
		must(ARRAY_PUSH(&lineup->culprits, (struct culprit){ .crowd = *crowd }));
		must(id_map_set_number(&lineup->places, crowd->key, lineup->culprits.count));
	}
	ARRAY_FOREACH(&site->actors, charged) {
		struct culprit *culprit = culprit_of(lineup, (uint32_t)charged->key);
		if (charged->indirect_waits * 2 > culprit->indirect_waits)
			culprit->through = (uint32_t)charged->through.leader;
		culprit->direct_waits += charged->direct_waits;
		culprit->indirect_waits += charged->indirect_waits;
	}
}

static void gather_doings(struct lineup *lineup, struct causes *causes,
			  const struct site_causes *site)
{
	ARRAY_FOREACH(&site->charges, charge) {
		const struct activity *activity = &causes->history.activities.items[charge->key];
		uint64_t key = activity->state;
		if (activity->state == STATE_BLOCKED)
			key = wait_site(&causes->wait_sites, activity->wait_object,
					activity->stack);
		struct culprit *culprit = culprit_of(lineup, activity->actor);
		struct doing *doing = KEYED_AT(&culprit->doings, key);
		if (charge->total > doing->total_ns) {
			doing->wait_object = activity->wait_object;
			doing->stack = activity->stack;
		}
		doing->state = activity->state;
		doing->total_ns += charge->total;
		doing->count += activity->count;
		doing->count_ns += activity->total_ns;
	}
}

static void gather_functions(struct lineup *lineup, const struct model *model,
			     const struct site_causes *site)
{
	AUTO(array_cleanup) frame_list frames = { 0 };
	ARRAY_FOREACH(&site->samples, row) {
		uint32_t function = call_path_innermost_own(model, key_low(row->key), &frames);
		tally_add(&culprit_of(lineup, key_high(row->key))->functions, function, row->total);
	}
}

// What no step accounts for is the time that its wake-ups took to arrive.
static void finish_culprit(const struct pass *pass, struct culprit *culprit)
{
	int64_t left_ns = culprit->crowd.total;
	ARRAY_FOREACH(&culprit->doings, doing)
		left_ns -= doing->total_ns;
	const struct thread *thread = pass_actor_thread(pass, culprit->crowd.actor);
	if (left_ns && culprit->crowd.actor && !thread_is_stand_in(thread)) {
		struct doing *doing = KEYED_AT(&culprit->doings, STATE_WOKEN);
		doing->state = STATE_WOKEN;
		doing->total_ns += left_ns;
	}
	KEYED_SORT(&culprit->doings, total_ns);
	KEYED_SORT(&culprit->functions, total);
}

culprit_list causes_culprits(struct causes *causes, const struct site_causes *site)
{
	const struct pass *pass = causes->observer.pass;
	struct lineup lineup = { 0 };
	gather_actors(&lineup, pass, site);
	gather_doings(&lineup, causes, site);
	gather_functions(&lineup, pass->model, site);
	ARRAY_FOREACH(&lineup.culprits, culprit)
		finish_culprit(pass, culprit);
	id_map_deinit(&lineup.membership);
	id_map_deinit(&lineup.places);
	return lineup.culprits;
}

void culprit_list_deinit(culprit_list *culprits)
{
	ARRAY_FOREACH(culprits, culprit) {
		keyed_deinit(&culprit->doings);
		keyed_deinit(&culprit->functions);
	}
	free(culprits->items);
}

#include "daemon/hub.h"

#include <inttypes.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "daemon/sandbox.h"
#include "daemon/timer.h"
#include "daemon/transport.h"

#define REPLAY_PAUSE_NS (200 * NS_PER_US)
#define REPLAY_BACKLOG GIB

static void wake(struct event *reader)
{
	event_active(reader, EV_TIMEOUT, 0);
}

static uint32_t bridge_flags_of(const struct view *view)
{
	uint32_t flags = view->settings.flags;
	if (!view->scope.caller.sees_everything)
		return flags | BRIDGE_GUARDED;
	bool wants_stacks = flags & (B_SYSTEM_PROFILER_SAMPLING_EVENTS | PROFILERD_OFFCPU_EVENTS);
	return wants_stacks ? flags | BRIDGE_UNMETERED : flags;
}

static void want_team(void *context, const struct team *team)
{
	const struct hub *hub = context;
	uint32_t flags = 0;
	for (size_t i = 0; i < hub->views.count; i++) {
		const struct view *view = hub->views.items[i];
		if (!scope_is_everything(&view->scope) && view_holds(view, team))
			flags |= bridge_flags_of(view);
	}
	bridge_want_team(hub->bridge, team, flags);
}

static void for_each_team(struct hub *hub, const struct view *view,
			  void (*act)(void *hub, const struct team *team))
{
	const struct team *team;
	TAILQ_FOREACH(team, &hub->bridge->census->teams, in_census)
		if (view_holds(view, team))
			act(hub, team);
}

static void read_sleepers(void *context, const struct team *team)
{
	const struct hub *hub = context;
	bridge_read_sleepers(hub->bridge, team);
}

static void on_scope_changed(void *context, const struct view *view, const struct team *team)
{
	if (!scope_is_everything(&view->scope))
		want_team(context, team);
	if (view->phase == VIEW_LIVE && view->settings.flags & PROFILERD_OFFCPU_EVENTS &&
	    view_holds(view, team) && !TAILQ_EMPTY(&team->threads))
		read_sleepers(context, team);
}

static void detach_view(struct hub *hub, struct view *view)
{
	for (size_t i = 0; i < hub->views.count; i++) {
		if (hub->views.items[i] != view)
			continue;
		hub->views.items[i] = hub->views.items[--hub->views.count];
		if (!scope_is_everything(&view->scope))
			for_each_team(hub, view, want_team);
	}
	hub->demand_is_stale = true;
}

// The census knows the caller as it knows any process, unless the pid has passed to another.
static const struct team *find_caller(const struct census *census, const struct caller *caller)
{
	const struct team *team = caller->pid ? census_find_team(census, caller->pid) : NULL;
	return team && team->start_time <= caller->connect_time ? team : NULL;
}

static int resolve_scope(struct subscription *subscription, const struct census *census)
{
	struct scope *scope = &subscription->view.scope;
	const struct team *own = find_caller(census, &scope->caller);
	if (own && !own->owner.is_private && own->owner.uid == scope->caller.uid)
		scope->caller.capabilities = own->owner.capabilities;
	if (!subscription->pids)
		return 0;
	if (!scope->caller.pid || (own && own->inner_pid != own->id))
		return error_set(
			&subscription->reason, -ENOTSUP,
			"pids mean other processes in your pid namespace than in the daemon's\n"
			"  choose a cgroup, or run a daemon in your namespace");
	return scope_follow_pids(scope, census, subscription->pids, subscription->pid_count,
				 &subscription->reason);
}

static void prepare_view(struct hub *hub, struct subscription *subscription)
{
	struct view *view = &subscription->view;
	view->census = hub->bridge->census;
	view->scope_changed = on_scope_changed;
	view->context = hub;
	subscription->failure = resolve_scope(subscription, view->census);
	if (!subscription->failure && (ARRAY_PUSH(&hub->views, view) < 0 || view_init(view) < 0))
		subscription->failure = error_no_memory(&subscription->reason);
	if (subscription->failure) {
		subscription->state = SUBSCRIPTION_FAILED;
		detach_view(hub, view);
		wake(subscription->reader);
		return;
	}
	subscription->state = SUBSCRIPTION_AWAITING_CAPTURE;
	subscription->ticket = bridge_sync(hub->bridge);
}

static void start(struct hub *hub, struct subscription *subscription, int64_t time)
{
	view_open(&subscription->view, time);
	if (subscription->terms.flags & PROFILERD_OFFCPU_EVENTS)
		for_each_team(hub, &subscription->view, read_sleepers);
	subscription->state = SUBSCRIPTION_RUNNING;
	subscription->batch_time = clock_now_ns();
	wake(subscription->reader);
	log_line("subscription %" PRIu64 " of user %u, pid %d: flags %#x, %s",
		 subscription->terms.id, subscription->terms.uid, subscription->terms.pid,
		 subscription->terms.flags, subscription->terms.scope);
}

static void end(struct hub *hub, struct subscription *subscription, int64_t time)
{
	view_close(&subscription->view, time);
	detach_view(hub, &subscription->view);
	subscription->state = SUBSCRIPTION_ENDED;
}

static void on_synced(struct hub *hub, const struct bridge_event *event)
{
	struct subscription *subscription;
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub) {
		if (subscription->ticket > event->ticket)
			continue;
		if (subscription->state == SUBSCRIPTION_AWAITING_CENSUS)
			prepare_view(hub, subscription);
		else if (subscription->state == SUBSCRIPTION_AWAITING_CAPTURE)
			start(hub, subscription, event->time);
		else if (subscription->state == SUBSCRIPTION_STOPPING)
			end(hub, subscription, event->time);
	}
}

static void on_ended(struct hub *hub, const struct bridge_event *event)
{
	struct subscription *subscription;
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub)
		if (subscription->state == SUBSCRIPTION_RUNNING ||
		    subscription->state == SUBSCRIPTION_STOPPING)
			end(hub, subscription, event->time);
}

static void on_file_opened(struct hub *hub, const struct bridge_opened *opened)
{
	struct file_request *request = id_map_get(&hub->file_requests, opened->ticket);
	int fd = opened->fd;
	if (!request) {
		fd_cleanup(&fd);
		return;
	}
	id_map_remove(&hub->file_requests, opened->ticket);
	request->fd = fd;
	request->is_done = true;
	wake(request->reader);
}

static __attribute__((noinline)) void deliver_rare(struct hub *hub,
						   const struct bridge_event *event)
{
	if (event->type == BRIDGE_SYNCED)
		on_synced(hub, event);
	else if (event->type == BRIDGE_FILE_OPENED)
		on_file_opened(hub, event->opened);
	else
		on_ended(hub, event);
}

static void deliver(void *context, const struct bridge_event *event)
{
	struct hub *hub = context;
	if (UNLIKELY(event->type > BRIDGE_PROGRESS)) {
		deliver_rare(hub, event);
		return;
	}
	for (size_t i = 0; i < hub->views.count; i++)
		view_deliver(hub->views.items[i], event);
	// The bridge has guessed at such a team's flags, from its creator's and the watches.
	if (UNLIKELY(event->type <= BRIDGE_TEAM_OWNER_CHANGED))
		want_team(hub, event->team);
}

struct bridge_sink hub_sink(struct hub *hub)
{
	return (struct bridge_sink){ deliver, hub };
}

typedef ARRAY(struct bridge_watch) watch_array;

static int add_watch(watch_array *watches, struct bridge_watch watch)
{
	for (size_t i = 0; i < watches->count; i++) {
		if (watches->items[i].is_user == watch.is_user &&
		    watches->items[i].id == watch.id) {
			watches->items[i].flags |= watch.flags;
			return 0;
		}
	}
	return ARRAY_PUSH(watches, watch);
}

static int add_demand(struct bridge_demand *demand, watch_array *watches,
		      const struct subscription *subscription)
{
	const struct view_settings *settings = &subscription->view.settings;
	const struct scope *scope = &subscription->view.scope;
	uint32_t flags = bridge_flags_of(&subscription->view);
	demand->flags |= flags;
	demand->latency_ns = MIN(demand->latency_ns, subscription->terms.latency_ms * NS_PER_MS);
	if (settings->flags & PROFILERD_DETAIL_EVENTS)
		demand->latency_ns = MIN(demand->latency_ns, settings->progress_period_ns);
	if (settings->flags & B_SYSTEM_PROFILER_SAMPLING_EVENTS)
		demand->sample_period_ns =
			MIN(demand->sample_period_ns, (uint64_t)settings->sample_period_ns);
	if (settings->flags & PROFILERD_SNAPSHOT_EVENTS)
		demand->snapshot_period_ns =
			MIN(demand->snapshot_period_ns, settings->snapshot_period_ns);

	if (scope_is_everything(scope))
		demand->flags_everywhere |= flags;
	if (scope_is_everything(scope) || scope->by_descent)
		return 0;
	bool is_user = !scope->caller.sees_everything;
	return add_watch(watches,
			 (struct bridge_watch){
				 is_user, is_user ? scope->caller.uid : scope->cgroup, flags });
}

static int set_demand(struct hub *hub, struct error *err)
{
	AUTO(array_cleanup) watch_array watches = { 0 };
	struct bridge_demand demand = { .sample_period_ns = INT64_MAX,
					.snapshot_period_ns = INT64_MAX,
					.user_stack_rate = (uint64_t)hub->config->user_stack_rate,
					.latency_ns = NS_PER_S };
	const struct subscription *subscription;
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub)
		if (subscription_is_capturing(subscription) &&
		    add_demand(&demand, &watches, subscription) < 0)
			return error_no_memory(err);
	if (demand.sample_period_ns == INT64_MAX)
		demand.sample_period_ns = 0;
	if (demand.snapshot_period_ns == INT64_MAX)
		demand.snapshot_period_ns = 0;
	demand.watches = watches.items;
	demand.watch_count = watches.count;
	return bridge_set_demand(hub->bridge, &demand, err);
}

static void lower_demand(struct hub *hub)
{
	struct error err;
	if (hub->demand_is_stale && set_demand(hub, &err) < 0)
		log_line("cannot reduce the capture: %s", err.message);
	hub->demand_is_stale = false;
}

void hub_wake_by(struct hub *hub, int64_t time)
{
	if (time < hub->timer_time) {
		hub->timer_time = time;
		timer_set(hub->timer, time);
	}
}

// Nothing of a replay is shed: it goes on only when all that it has told is in the rings.
static int64_t run_replay(struct hub *hub, int64_t now)
{
	struct subscription *subscription;
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub) {
		struct outlet *outlet = &subscription->view.outlet;
		outlet_flush(outlet);
		if (outlet_staged(outlet))
			return now + REPLAY_PAUSE_NS;
		outlet_allow_backlog(outlet, REPLAY_BACKLOG);
	}
	return bridge_run(hub->bridge);
}

static void run(evutil_socket_t fd, short what, void *context)
{
	struct hub *hub = context;
	struct subscription *subscription;
	int64_t now = clock_now_ns();
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub)
		transport_prepare(subscription, now);
	int64_t next_time = hub->bridge->is_replay ? run_replay(hub, now) : bridge_run(hub->bridge);

	now = clock_now_ns();
	TAILQ_FOREACH(subscription, &hub->subscriptions, in_hub) {
		if (subscription->view.outlet.failed || transport_is_due(subscription, now))
			wake(subscription->reader);
		else
			next_time = MIN(next_time, transport_due_time(subscription));
	}
	hub->timer_time = next_time;
	timer_set(hub->timer, next_time);
	lower_demand(hub);
}

int hub_init(struct hub *hub, struct bridge *bridge, const struct config *config,
	     struct event_base *loop)
{
	*hub = (struct hub){
		.bridge = bridge,
		.config = config,
		.readable = event_new(loop, bridge->fd, EV_READ | EV_PERSIST, run, hub),
		.timer = evtimer_new(loop, run, hub),
		.timer_time = INT64_MAX,
	};
	TAILQ_INIT(&hub->subscriptions);
	return hub->readable && hub->timer && event_add(hub->readable, NULL) == 0 ? 0 : -ENOMEM;
}

void hub_deinit(struct hub *hub)
{
	event_cleanup(&hub->readable);
	event_cleanup(&hub->timer);
	bridge_destroy(hub->bridge);
	id_map_deinit(&hub->file_requests);
	free(hub->views.items);
}

static void adopt_replay_period(const struct bridge *bridge, struct subscription *subscription)
{
	if (!bridge->replay_sample_period_ns)
		return;
	int64_t interval_us = (bridge->replay_sample_period_ns + NS_PER_US / 2) / NS_PER_US;
	subscription->terms.interval_us = (uint32_t)CLAMP(interval_us, 1, UINT32_MAX);
	subscription->view.settings.sample_period_ns = subscription->terms.interval_us * NS_PER_US;
}

int hub_add(struct hub *hub, struct subscription *subscription, struct error *err)
{
	adopt_replay_period(hub->bridge, subscription);
	int result = subscription->cgroup
			     ? bridge_find_cgroup(hub->bridge, subscription->cgroup,
						  &subscription->view.scope.cgroup, err)
			     : 0;
	if (result < 0)
		return result;
	TAILQ_INSERT_TAIL(&hub->subscriptions, subscription, in_hub);
	result = set_demand(hub, err);
	if (result < 0) {
		TAILQ_REMOVE(&hub->subscriptions, subscription, in_hub);
		return result;
	}
	subscription->terms.id = ++hub->last_id;
	subscription->terms.cpus = hub->bridge->census->cpu_count;
	subscription->terms.online_cpus =
		hub->bridge->is_replay ? subscription->terms.cpus : sandbox_online_cpus();
	subscription->ticket = bridge_sync(hub->bridge);
	if (hub->bridge->is_replay)
		hub_wake_by(hub, 0);
	return 0;
}

void hub_stop(struct hub *hub, struct subscription *subscription)
{
	if (subscription->state != SUBSCRIPTION_RUNNING)
		return;
	subscription->state = SUBSCRIPTION_STOPPING;
	subscription->ticket = bridge_sync(hub->bridge);
}

void hub_remove(struct hub *hub, struct subscription *subscription)
{
	TAILQ_REMOVE(&hub->subscriptions, subscription, in_hub);
	if (subscription_is_capturing(subscription))
		detach_view(hub, &subscription->view);
	lower_demand(hub);
	if (subscription->view.phase != VIEW_PREPARING)
		log_line("subscription %" PRIu64 " is over: %" PRIu64 " events, %" PRIu64
			 " dropped",
			 subscription->terms.id, subscription->view.events,
			 subscription->view.dropped);
}

int hub_open_file(struct hub *hub, struct file_request *request, uint32_t file,
		  const struct bridge_user *user)
{
	request->is_done = false;
	request->ticket = ++hub->last_ticket;
	if (id_map_set(&hub->file_requests, request->ticket, request) < 0)
		return -ENOMEM;
	int result = bridge_open_file(hub->bridge, file, user, request->ticket);
	if (result < 0)
		id_map_remove(&hub->file_requests, request->ticket);
	return result;
}

void hub_cancel_open(struct hub *hub, struct file_request *request)
{
	id_map_remove(&hub->file_requests, request->ticket);
	if (request->is_done)
		fd_cleanup(&request->fd);
}

// Runs the bridge for the union of all subscriptions, and passes each event to their views.
#pragma once

#include "daemon/subscription.h"
#include "kernel-bridge/bridge.h"

// A file that the bridge is opening.
struct file_request {
	struct event *reader; // made active once `is_done`
	bool is_done;
	int fd; // or a negative errno
	uint64_t ticket;
};

struct hub {
	struct bridge *bridge;
	const struct config *config;
	struct event *readable, *timer;
	int64_t timer_time; // INT64_MAX for never
	TAILQ_HEAD(, subscription) subscriptions;
	ARRAY(struct view *) views; // of those that take events
	struct id_map file_requests; // by ticket
	uint64_t last_id, last_ticket;
	bool demand_is_stale;
};

// For the bridge's configuration. The hub must not move afterwards.
struct bridge_sink hub_sink(struct hub *hub);

// Takes over the bridge. Returns 0 or -ENOMEM.
int hub_init(struct hub *hub, struct bridge *bridge, const struct config *config,
	     struct event_base *loop);
void hub_deinit(struct hub *hub);

// Begins to start a subscription. Its reader is woken once it runs, or has failed.
int hub_add(struct hub *hub, struct subscription *subscription, struct error *err);
// It ends once every event up to now has been staged.
void hub_stop(struct hub *hub, struct subscription *subscription);
void hub_remove(struct hub *hub, struct subscription *subscription);

// Makes sure that the readers are served by then.
void hub_wake_by(struct hub *hub, int64_t time);

// `user` is as for bridge_open_file().
int hub_open_file(struct hub *hub, struct file_request *request, uint32_t file,
		  const struct bridge_user *user);
void hub_cancel_open(struct hub *hub, struct file_request *request);

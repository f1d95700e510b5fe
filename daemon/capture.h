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

struct capture {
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

// For the bridge's configuration. The capture must not move afterwards.
struct bridge_sink capture_sink(struct capture *capture);

// Takes over the bridge. Returns 0 or -ENOMEM.
int capture_init(struct capture *capture, struct bridge *bridge, const struct config *config,
		 struct event_base *loop);
void capture_deinit(struct capture *capture);

// Begins to start a subscription. Its reader is woken once it runs, or has failed.
int capture_add(struct capture *capture, struct subscription *subscription, struct error *err);
// It ends once every event up to now has been staged.
void capture_stop(struct capture *capture, struct subscription *subscription);
void capture_remove(struct capture *capture, struct subscription *subscription);

// Makes sure that the readers are served by then.
void capture_wake_by(struct capture *capture, int64_t time);

// `user` is as for bridge_open_file().
int capture_open_file(struct capture *capture, struct file_request *request, uint32_t file,
		      const struct bridge_user *user);
void capture_cancel_open(struct capture *capture, struct file_request *request);

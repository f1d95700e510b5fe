// Accepts clients, within the limits on connections.
#pragma once

#include "daemon/client.h"

struct server {
	struct event_base *loop;
	struct config config;
	struct capture capture;
	pid_t monitor_pid;
	int64_t start_time;

	struct event *acceptable, *pause_timer, *idle_timer;
	int spare_fd; // given up to refuse a client when no descriptor is left
	TAILQ_HEAD(, client) clients;
	int64_t client_count;
};

// The caller has set the first group of members. A server for root only ends the loop once it has
// been idle for a while. Returns 0 or -ENOMEM.
int server_start(struct server *server, int listener);
void server_stop(struct server *server);
void server_reconfigure(struct server *server, const struct config *config);

void server_add_client(struct server *server, struct client *client);
void server_remove_client(struct server *server, struct client *client);

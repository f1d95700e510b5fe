// Accepts clients, within the limits on connections.
#pragma once

#include "daemon/client.h"

struct server {
	struct event_base *loop;
	struct config config;
	struct hub hub;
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
// The same for one client, who sees everything. The loop ends when it hangs up.
int server_start_for_one(struct server *server, int socket);
void server_stop(struct server *server);
void server_reconfigure(struct server *server, const struct config *config);

// Says why a client is not served, and closes its socket.
void server_turn_away(int socket, int code, const char *reason);

void server_add_client(struct server *server, struct client *client);
void server_remove_client(struct server *server, struct client *client);

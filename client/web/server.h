// Serves the dashboard, its API, its event stream and its metrics.
#pragma once

#include "client/web/source.h"

struct server;

struct server_options {
	int port; // or 0
	const char *token; // or NULL
	const char *socket_path; // of the daemon; or NULL
};

// Listens, but answers nothing until it runs.
int server_create(const struct server_options *options, struct server **server_ret,
		  struct error *err);
void server_destroy(struct server *server); // Accepts NULL.
DEFINE_CLEANUP(server_cleanup, struct server *, server_destroy)

const char *server_url(const struct server *server);

// Returns on SIGINT, SIGTERM or SIGHUP.
int server_run(struct server *server, struct source *source, struct error *err);

// Serves on a thread of its own, which has the source to itself until the server is destroyed.
int server_spawn(struct server *server, struct source *source, struct error *err);

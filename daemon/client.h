// One client's conversation. Replies go out in the order of the requests.
#pragma once

#include "daemon/connection.h"
#include "daemon/hub.h"

struct server;

struct client {
	struct server *server;
	struct caller caller;
	struct connection connection;
	struct subscription *subscription;
	struct file_request file_request;
	enum {
		CLIENT_READY,
		CLIENT_SUBSCRIBING,
		CLIENT_OPENING_FILE,
		CLIENT_CLOSING,
	} state;
	TAILQ_ENTRY(client) in_server;
};

// Owns `socket`, also on failure. The client lives until its connection ends. Returns 0 or -ENOMEM.
int client_create(struct server *server, int socket, const struct caller *caller);
void client_destroy(struct client *client);

// Write the start of a reply, and a whole refusal.
struct message_map reply_begin(struct message_writer *writer);
void reply_refuse(struct message_writer *writer, int code, const char *reason);

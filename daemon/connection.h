// The daemon's end of a client's socket: whole requests in, replies and descriptors out. Nothing
// waits. The owner's callback gets a turn whenever something can move.
#pragma once

#include <event2/event.h>

#include "base/array.h"
#include "daemon/config.h"
#include "protocol/message.h"
#include "protocol/message_scan.h"

struct connection {
	int socket;
	struct event *readable, *writable, *timer;
	struct event *waker; // for others to make active

	ARRAY(char) input;
	size_t consumed;
	struct message_scan scan;
	bool needs_input;
	bool input_has_ended;
	int64_t request_deadline; // 0 unless a request has begun

	struct message_writer output;
	size_t sent;
	int passed_fd; // goes with the first byte of the output
	bool peer_has_descriptor; // that it may not have read
	int64_t retry_ns; // 0 unless we wait for the peer to read it
};

// Owns `socket`, also on failure. The connection must not move. Returns 0 or -ENOMEM.
int connection_init(struct connection *connection, int socket, struct event_base *loop,
		    event_callback_fn turn, void *context);
void connection_deinit(struct connection *connection);

void connection_read(struct connection *connection);

// Returns 0 if a whole request has come, or -EAGAIN. After any other result nothing more can be
// read.
int connection_find_request(struct connection *connection, const struct config *config,
			    struct error *err);
// The request lasts until the next connection_read() or connection_find_request().
int connection_take_request(struct connection *connection, struct message *request_ret,
			    struct error *err);

// Returns 0 once the output has been sent, -EAGAIN, or another code if the connection is broken.
int connection_flush(struct connection *connection);

// Ends both directions. Returns 0 once the socket can be closed, or -EAGAIN.
int connection_shut(struct connection *connection);
bool connection_is_abandoned(const struct connection *connection);

// Ends a turn. With `has_more`, the next one comes as soon as the others have had theirs.
void connection_rest(struct connection *connection, bool has_more);

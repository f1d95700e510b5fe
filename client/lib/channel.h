// The client's end of the socket: requests out, replies and their descriptors in.
#pragma once

#include "base/array.h"
#include "protocol/message.h"

struct channel {
	int socket;
	struct message_writer request;
	ARRAY(char) input;
	size_t reply_size; // the leading bytes of `input` that `reply` points into
	struct message reply;
	int passed_fd; // the last that came, until it is taken
};

void channel_init(struct channel *channel);
void channel_deinit(struct channel *channel);

int channel_connect(struct channel *channel, const char *path, struct error *err);
void channel_adopt(struct channel *channel, int socket);

// Starts a request, for the caller to add keys to and send.
struct message_map channel_begin(struct channel *channel, const char *op);
int channel_send(struct channel *channel, struct error *err);

// Waits for the next reply. Returns -EAGAIN after `timeout_ms` (-1: never), -EINTR after a signal.
int channel_receive(struct channel *channel, int timeout_ms, struct error *err);

// Returns 0 if the reply says `ok`, else its code.
int channel_check_reply(const struct channel *channel, struct error *err);

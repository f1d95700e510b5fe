// An HTTP server for one user's browser. It listens on 127.0.0.1, and passes on only GET and HEAD
// requests that carry its token, name a loopback Host, and come from no foreign Origin.
//
// The token is the first part of the path, or a bearer token.
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdbool.h>

#include "base/cleanup.h"
#include "base/error.h"

#define LOOPBACK_TOKEN_LENGTH 32 // hexadecimal digits

struct loopback;

struct loopback_options {
	int port; // 0 for any that is free
	const char *token; // NULL for a random one
	const char *viewer_origin; // a site that may read the answers; or NULL

	// `path` follows the token, and begins with a slash. The handler owes a reply.
	void (*handle)(void *context, struct evhttp_request *request, const char *path);
	void *context;
};

// Returns -EADDRINUSE if the port is taken. From here on, the process ignores SIGPIPE.
int loopback_open(struct event_base *base, const struct loopback_options *options,
		  struct loopback **loopback_ret, struct error *err);
void loopback_close(struct loopback *loopback); // Accepts NULL.
DEFINE_CLEANUP(loopback_cleanup, struct loopback *, loopback_close)
DEFINE_CLEANUP(event_base_cleanup, struct event_base *, event_base_free)
DEFINE_CLEANUP(evbuffer_cleanup, struct evbuffer *, evbuffer_free)

const char *loopback_url(const struct loopback *loopback); // "http://127.0.0.1:PORT/TOKEN/"

// Runs the loop until SIGINT, SIGTERM or SIGHUP comes, or the loop is broken.
int loopback_run(struct event_base *base, struct error *err);

// Holds those signals until the loop runs, for whoever sends one as soon as the URL is printed.
void loopback_hold_signals(bool held);

// Sends what the request's output buffer holds.
void loopback_reply(struct evhttp_request *request, int status, const char *content_type);

// Sends one line of plain text.
void loopback_refuse(struct evhttp_request *request, int status, const char *reason);

int loopback_make_token(char token[LOOPBACK_TOKEN_LENGTH + 1], struct error *err);

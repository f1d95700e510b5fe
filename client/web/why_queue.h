// Answers `why`, which has to read every event of its range, on a thread of its own: the page must
// go on zooming meanwhile.
#pragma once

#include "client/report/page.h"
#include "client/web/loopback.h"
#include "client/web/source.h"

struct why_queue;

// `reply` runs in the event loop. `answer` is NULL if `result` is below zero.
typedef void why_reply(struct evhttp_request *request, int result, const json_t *answer,
		       const struct error *err);

// Destroy the queue even after a failure.
int why_queue_create(struct event_base *base, why_reply *reply, struct why_queue **queue_ret,
		     struct error *err);
void why_queue_destroy(struct why_queue *queue); // Accepts NULL. Waits for the running job.

// Unless it fails, the request gets its reply later.
int why_queue_add(struct why_queue *queue, struct source *source, struct evhttp_request *request,
		  const char *query_text, struct error *err);

// The same answer, at once.
int why_answer(struct source *source, const char *query_text, FILE *out, struct error *err);

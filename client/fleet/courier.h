// A thread that empties the spool, so that the stream never waits for the network. It keeps trying
// whatever goes wrong, since even a wrong password can be put right on the server.
#pragma once

#include <pthread.h>

#include "client/fleet/sender.h"
#include "client/fleet/spool.h"

// The caller sets the first two members, and zeroes the rest.
struct courier {
	struct sender *sender;
	const struct spool *spool;

	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool has_news, is_finishing, has_finished;
	int result;
	struct error error;
};

int courier_start(struct courier *courier, struct error *err);
void courier_notify(struct courier *courier); // The spool has a new batch.

// Waits up to `patience_ns` for the spool to empty, and ends the thread. Fails if batches are left.
int courier_finish(struct courier *courier, int64_t patience_ns, struct error *err);

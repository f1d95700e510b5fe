// Saves a part of a running recording beside it, on a thread of its own, and deletes old dumps.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct trigger_dump {
	int64_t since, until;
	int64_t wall_ns; // for its name, with `kind`
	const char *kind;
};

// The caller sets the first two members, and zeroes the rest.
struct trigger_dumper {
	const char *path;
	size_t dumps_kept;

	struct trigger_dump dump;
	pthread_t thread;
	bool has_thread;
	atomic_bool working;
};

// Returns false while the dump before is being saved. A failure goes to the log.
bool trigger_dumper_start(struct trigger_dumper *dumper, struct trigger_dump dump);
void trigger_dumper_wait(struct trigger_dumper *dumper);

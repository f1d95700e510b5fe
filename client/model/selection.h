// The part of a recording or stream that the user asked about.
#pragma once

#include "base/error.h"
#include "client/model/model.h"

// Zeroed, it selects every thread. It does not own what it points to.
struct selection {
	int64_t since, until; // both included
	int64_t min_duration_ns;
	const int32_t *pids; // with their descendants
	size_t pid_count;
	const char *const *threads; // each a tid or a glob for the name
	size_t thread_count;
	const char *cgroup; // with those below it; or NULL
};

static inline bool selection_limits_threads(const struct selection *selection)
{
	return selection->pid_count || selection->thread_count || selection->cgroup;
}

// Slow: keep the answer. Stand-ins are selected like other threads.
bool selection_has_thread(const struct selection *selection, const struct model *model,
			  uint32_t thread);

// Sets `since` and `until` from what the user typed, or from the model's range where that is NULL:
// "12.5s" from the start, "-5m" from the end, "03:12" or RFC 3339. A range is clipped to the
// model's. Returns -EINVAL for bad text, and -ERANGE if nothing of it is left.
int selection_set_range(struct selection *selection, const struct model *model, const char *since,
			const char *until, struct error *err);

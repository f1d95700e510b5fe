// Who a client is, and which teams it may see.
#pragma once

#include "kernel-bridge/census.h"
#include <sys/types.h>

struct caller {
	pid_t pid; // 0 if outside the daemon's pid namespace
	uid_t uid;
	gid_t gid;
	bool sees_everything;
	uint64_t capabilities; // 0 until the census has shown them
	int64_t connect_time;
};

// The rule of perf_event_open(): what the caller could debug, it may profile.
static inline bool caller_may_see(const struct caller *caller, const struct team *team)
{
	const struct team_owner *owner = &team->owner;
	return caller->sees_everything ||
	       (!owner->is_private && owner->uid == caller->uid && owner->gid == caller->gid &&
		!(owner->capabilities & ~caller->capabilities));
}

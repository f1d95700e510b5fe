// The weights of the text formats: samples in the cpu view, and whole microseconds in the others.
#pragma once

#include "base/clock.h"
#include "client/analysis/profile.h"

struct weigher {
	bool counts;
	int64_t carried_ns;
};

static inline struct weigher weigher_for(enum profile_view view)
{
	return (struct weigher){ view == PROFILE_CPU, NS_PER_US / 2 };
}

// What rounding takes from one weight goes to the next, so that their total is right.
static inline int64_t weigher_take(struct weigher *weigher, uint64_t count, int64_t time_ns)
{
	if (weigher->counts)
		return (int64_t)count;
	time_ns += weigher->carried_ns;
	weigher->carried_ns = time_ns % NS_PER_US;
	return time_ns / NS_PER_US;
}

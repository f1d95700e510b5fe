// libevent's loop and timers, on the clock of the events.
#pragma once

#include <event2/event.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

DEFINE_CLEANUP(event_cleanup, struct event *, event_free)
DEFINE_CLEANUP(loop_cleanup, struct event_base *, event_base_free)

// Returns NULL on failure.
static inline struct event_base *loop_create(void)
{
	struct event_config *config = event_config_new();
	if (!config)
		return NULL;
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER |
					      EVENT_BASE_FLAG_NO_CACHE_TIME |
					      EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NOLOCK);
	struct event_base *loop = event_base_new_with_config(config);
	event_config_free(config);
	return loop;
}

// INT64_MAX is never.
static inline void timer_set(struct event *timer, int64_t time)
{
	if (time == INT64_MAX) {
		event_del(timer);
		return;
	}
	int64_t delay_us = MAX(time - clock_now_ns(), 0) / NS_PER_US + 1;
	event_add(timer,
		  &(struct timeval){ delay_us / 1000000, (suseconds_t)(delay_us % 1000000) });
}

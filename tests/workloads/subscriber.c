// Reads a process's scheduling events through libprofilerd until it exits. Prints their number, the
// number dropped, and the median and 99th percentile of a switch's age on arrival, in microseconds.
//
//   subscriber PID
#include <err.h>
#include <profilerd.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/macros.h"

#define AGE_STEP_US 100

static uint64_t ages[10000], switches;

static int64_t age_us(int percentile)
{
	uint64_t seen = 0;
	size_t step = 0;
	while ((seen += ages[step]) * 100 < switches * percentile)
		step++;
	return (int64_t)(step + 1) * AGE_STEP_US;
}

int main(int argc, char **argv)
{
	int32_t pid = argc == 2 ? atoi(argv[1]) : 0;
	struct profilerd *connection = profilerd_create();
	struct profilerd_options options = { .size = sizeof(options),
					     .flags = B_SYSTEM_PROFILER_TEAM_EVENTS |
						      B_SYSTEM_PROFILER_SCHEDULING_EVENTS |
						      PROFILERD_DETAIL_EVENTS,
					     .pids = &pid,
					     .pid_count = 1 };
	if (profilerd_connect(connection, NULL) < 0 ||
	    profilerd_subscribe(connection, &options, NULL) < 0)
		errx(1, "%s", profilerd_error(connection));
	dprintf(1, "ready\n");

	uint64_t events = 0, dropped = 0;
	for (bool exited = false; !exited;) {
		struct profilerd_batch batch;
		if (profilerd_read(connection, -1, &batch) < 0)
			errx(1, "%s", profilerd_error(connection));
		int64_t now = clock_now_ns();
		dropped += batch.dropped;
		for (const struct system_profiler_event_header *event;
		     (event = profilerd_events_next(&batch.events)); events++) {
			const struct system_profiler_thread_scheduled *scheduled =
				profilerd_event_payload(event);
			const struct system_profiler_team_removed *removed =
				profilerd_event_payload(event);
			if (event->event == B_SYSTEM_PROFILER_TEAM_REMOVED)
				exited |= removed->team == pid;
			if (event->event != B_SYSTEM_PROFILER_THREAD_SCHEDULED)
				continue;
			size_t step = (now - scheduled->time) / NS_PER_US / AGE_STEP_US;
			ages[MIN(step, ARRAY_SIZE(ages) - 1)]++;
			switches++;
		}
	}
	printf("%lld %lld %lld %lld\n", (long long)events, (long long)dropped,
	       (long long)age_us(50), (long long)age_us(99));
	profilerd_destroy(connection);
	return 0;
}

// kdebug_decoder FILE: plays a raw kdebug file to a sink that only counts. Prints the events and
// the CPU time in nanoseconds, which includes reading the records.
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "kernel-bridge/darwin/replay.h"

static void count_event(void *context, const struct bridge_event *event)
{
	++*(uint64_t *)context;
}

int main(int argc, char **argv)
{
	uint64_t events = 0;
	struct bridge_config config = { { count_event, &events }, -1, 1000000, 65536 };
	struct bridge_demand demand = { PROFILERD_ALL_EVENTS, PROFILERD_ALL_EVENTS, NS_PER_MS,
					NS_PER_S };
	struct bridge *bridge;
	struct error err = { "usage: kdebug_decoder FILE" };
	if (argc != 2 || kd_replay_create(&bridge, open(argv[1], O_RDONLY), &config, &err) < 0 ||
	    bridge_set_demand(bridge, &demand, &err) < 0) {
		fprintf(stderr, "%s\n", err.message);
		return 1;
	}
	int64_t start = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	while (bridge_run(bridge) != INT64_MAX)
		continue;
	printf("%" PRIu64 " %" PRId64 "\n", events,
	       clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start);
	bridge_destroy(bridge);
	return 0;
}

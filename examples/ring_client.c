// Counts the samples and context switches of a process, from a shared-memory ring, until it exits.
//
//   cc ring_client.c $(pkg-config --cflags --libs profilerd) -o ring_client
//   sudo ./ring_client PID
#include <stdio.h>
#include <stdlib.h>

#include <profilerd.h>

struct tally {
	unsigned long long samples, switches, lost;
	bool exited;
};

static void count(struct tally *tally, const struct system_profiler_event_header *event,
		  int32_t pid)
{
	const struct system_profiler_thread_scheduled *scheduled = profilerd_event_payload(event);
	const struct system_profiler_team_removed *removed = profilerd_event_payload(event);
	switch (event->event) {
	case B_SYSTEM_PROFILER_SAMPLES:
		tally->samples++;
		break;
	case B_SYSTEM_PROFILER_THREAD_SCHEDULED:
		// Ids below zero stand for an idle CPU, or for threads outside the scope.
		tally->switches += scheduled->previous_thread > 0 &&
				   scheduled->previous_thread != scheduled->thread;
		break;
	case B_SYSTEM_PROFILER_TEAM_REMOVED:
		tally->exited |= removed->team == pid;
		break;
	}
}

static int watch(struct profilerd *connection, int32_t pid)
{
	struct profilerd_options options = {
		.size = sizeof(options),
		.flags = B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_SAMPLING_EVENTS |
			 B_SYSTEM_PROFILER_SCHEDULING_EVENTS,
		.pids = &pid,
		.pid_count = 1,
	};
	if (profilerd_connect(connection, NULL) < 0 ||
	    profilerd_subscribe(connection, &options, NULL) < 0)
		return -1;
	printf("watching %d\n", pid);
	fflush(stdout);

	struct tally tally = { 0 };
	struct profilerd_batch batch = { 0 };
	while (!tally.exited && !batch.end) {
		if (profilerd_read(connection, -1, &batch) < 0)
			return -1;
		tally.lost += batch.dropped;
		const struct system_profiler_event_header *event;
		while ((event = profilerd_events_next(&batch.events)))
			count(&tally, event, pid);
	}
	printf("%llu samples, %llu switches, %llu events lost\n", tally.samples, tally.switches,
	       tally.lost);
	return 0;
}

int main(int argc, char **argv)
{
	int32_t pid = argc == 2 ? (int32_t)strtol(argv[1], NULL, 10) : 0;
	if (pid <= 0) {
		fprintf(stderr, "usage: %s PID\n", argv[0]);
		return 2;
	}
	struct profilerd *connection = profilerd_create();
	bool failed = !connection || watch(connection, pid) < 0;
	if (failed)
		fprintf(stderr, "%s\n", connection ? profilerd_error(connection) : "out of memory");
	profilerd_destroy(connection);
	return failed;
}

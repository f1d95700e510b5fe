#include <string.h>

#include "base/clock.h"
#include "client/profctl/checkup.h"
#include "client/profctl/daemon_link.h"

#define PATIENCE_NS (5 * NS_PER_S)
#define WORK_NS (5 * NS_PER_MS)
#define WAIT_MS 20

struct trial {
	const char *subject;
	uint32_t flags;
	uint8_t event; // that proves it, with `record` if that is USER_EVENT
	uint32_t record;
	const char *success;
};

static const struct trial trials[] = {
	{ "samples", B_SYSTEM_PROFILER_SAMPLING_EVENTS, B_SYSTEM_PROFILER_SAMPLES,
	  .success = "saw this process run" },
	{ "sched", B_SYSTEM_PROFILER_SCHEDULING_EVENTS,
	  B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE, .success = "saw this process wake" },
	{ "offcpu", PROFILERD_OFFCPU_EVENTS, B_SYSTEM_PROFILER_USER_EVENT,
	  PROFILERD_RECORD_BLOCKED_STACK, "saw where this process slept" },
	{ "snapshots", PROFILERD_SNAPSHOT_EVENTS, B_SYSTEM_PROFILER_USER_EVENT,
	  PROFILERD_RECORD_THREAD_SNAPSHOT, "read this process's counters" },
	// A check must not write to a disk, so this one ends with the first event of any stream.
	{ "io", B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS | B_SYSTEM_PROFILER_TEAM_EVENTS,
	  B_SYSTEM_PROFILER_TEAM_ADDED, .success = "the daemon can watch block devices" },
};

static bool holds_proof(struct profilerd_batch *batch, const struct trial *trial)
{
	const struct system_profiler_event_header *event;
	while ((event = profilerd_events_next(&batch->events))) {
		const uint32_t *record = profilerd_event_payload(event);
		if (event->event == trial->event && (!trial->record || *record == trial->record))
			return true;
	}
	return false;
}

// Runs and sleeps by turns, until the stream shows it.
static int await_proof(struct profilerd *connection, const struct trial *trial)
{
	for (int64_t deadline = clock_now_ns() + PATIENCE_NS; clock_now_ns() < deadline;) {
		for (int64_t end = clock_now_ns() + WORK_NS; clock_now_ns() < end;)
			continue;
		struct profilerd_batch batch;
		int result = profilerd_read(connection, WAIT_MS, &batch);
		if (result == 0 && holds_proof(&batch, trial))
			return 0;
		if (result < 0 && result != -EAGAIN && result != -EINTR)
			return result;
	}
	return -ETIMEDOUT;
}

static void run_trial(struct checkup *checkup, const char *socket_path, const struct trial *trial)
{
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	struct error err;
	if (daemon_connect(socket_path, false, &connection, &err) < 0) {
		checkup_add(checkup, trial->subject, VERDICT_FAILED, "%s", err.message);
		return;
	}
	struct profilerd_options options = { .size = sizeof(options),
					     .flags = trial->flags,
					     .latency_ms = WAIT_MS,
					     .snapshot_interval_ms = WAIT_MS,
					     .buffer_size = MIB,
					     .pids = &(int32_t){ getpid() },
					     .pid_count = 1 };
	int result =
		profilerd_subscribe(connection, &options, NULL) ?: await_proof(connection, trial);
	if (result == -ETIMEDOUT)
		checkup_add(
			checkup, trial->subject, VERDICT_FAILED,
			"no event came within 5 s\n  see the daemon's log: journalctl -u profilerd");
	else
		checkup_add(checkup, trial->subject, result < 0 ? VERDICT_FAILED : VERDICT_OK, "%s",
			    result < 0 ? profilerd_error(connection) : trial->success);
}

// The daemon says what a subscription without a scope covers.
static bool check_access(struct checkup *checkup, struct profilerd *connection)
{
	struct profilerd_options options = { .size = sizeof(options),
					     .flags = B_SYSTEM_PROFILER_TEAM_EVENTS,
					     .buffer_size = MIB };
	const struct profilerd_subscription *granted;
	if (profilerd_subscribe(connection, &options, &granted) < 0) {
		checkup_add(checkup, "access", VERDICT_FAILED, "%s", profilerd_error(connection));
		return false;
	}
	if (strcmp(granted->scope, "system") == 0)
		checkup_add(checkup, "access", VERDICT_OK, "every process");
	else
		checkup_add(checkup, "access", VERDICT_LIMITED,
			    "only your own processes, without kernel frames\n"
			    "  to see everything, use sudo, or: sudo usermod -aG profiler $USER");
	return true;
}

static bool check_daemon(struct checkup *checkup, const char *socket_path)
{
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_status *status;
	struct error err;
	int result = daemon_connect(socket_path, true, &connection, &err);
	if (result < 0 || profilerd_status(connection, &status) < 0) {
		checkup_add(checkup, "daemon", VERDICT_FAILED, "%s",
			    result < 0 ? err.message : profilerd_error(connection));
		return false;
	}
	checkup_add(checkup, "daemon", VERDICT_OK, "pid %d, on %s", status->pid,
		    profilerd_socket_path(socket_path));
	if (status->kernel_lost)
		checkup_add(checkup, "losses", VERDICT_LIMITED,
			    "the daemon has fallen behind the kernel, by %llu events so far\n"
			    "  capture less: a lower -F, fewer --flags, or --pid",
			    (unsigned long long)status->kernel_lost);
	return check_access(checkup, connection);
}

void checkup_capture(struct checkup *checkup, const char *socket_path)
{
	if (check_daemon(checkup, socket_path))
		for (size_t i = 0; i < ARRAY_SIZE(trials); i++)
			run_trial(checkup, socket_path, &trials[i]);
}

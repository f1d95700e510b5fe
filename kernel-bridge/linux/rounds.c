#include "kernel-bridge/linux/rounds.h"

#include <sys/eventfd.h>

#include "kernel-bridge/linux/capture.h"

// A program reads the clock before it publishes its record, so the stream stays this far behind.
#define MARGIN_NS (500 * NS_PER_US)
#define RETRY_NS NS_PER_MS
#define OFFCPU_LATENCY_NS (10 * NS_PER_MS)
#define LONGEST_SYNC_NS (5 * NS_PER_S)

static void tick(struct capture *capture, int64_t now)
{
	capture->next_tick = now + TICK_NS;
	if (capture->programs.attached & (WANT_IMAGES | WANT_GUARDED))
		scans_request(&capture->scans, SCAN_WANTED_PROCESSES);
	block_io_tidy(capture);
	files_tidy(capture, now);
}

static void request_snapshots(struct capture *capture, int64_t now)
{
	int64_t period = capture->demand.snapshot_period_ns;
	if (!(capture->programs.attached & WANT_SNAPSHOTS) || now < capture->next_snapshot)
		return;
	scans_request(&capture->scans, SCAN_COUNTERS);
	capture->next_snapshot = capture->next_snapshot + period > now
					 ? capture->next_snapshot + period
					 : now + period;
}

static bool is_settled(struct capture *capture, int64_t time)
{
	return scans_are_settled(&capture->scans) && capture->losses.source.time == MERGE_NEVER &&
	       tasks_finish_exits(capture, time);
}

static void answer_sync(struct capture *capture)
{
	struct sync_request sync = capture->oldest_sync;
	if (!sync.ticket || capture->keeper.now < sync.time ||
	    !(is_settled(capture, sync.time) || capture->keeper.now > sync.time + LONGEST_SYNC_NS))
		return;
	capture->oldest_sync = capture->newest_sync;
	capture->newest_sync.ticket = 0;
	CENSUS_TELL(&capture->keeper, SYNCED, .ticket = sync.ticket);
}

// Returns false if something holds the stream back.
static bool drain(struct capture *capture, int64_t until)
{
	bool is_nearly_full = feeds_open_round(capture);
	is_nearly_full |= perf_events_open_round(capture);
	capture->errands.must_hurry = is_nearly_full;
	bool is_through = merge_run(&capture->merge, until);
	if (is_through)
		capture->keeper.now = MAX(capture->keeper.now, until);
	feeds_close_round(capture, is_through);
	return is_through;
}

static int64_t next_round_time(const struct capture *capture, int64_t now, bool is_urgent)
{
	if (is_urgent || capture->oldest_sync.ticket)
		return now + RETRY_NS;
	int64_t latency = MAX(capture->demand.latency_ns - MARGIN_NS, RETRY_NS);
	if (capture->programs.attached & WANT_OFFCPU)
		latency = MIN(latency, capture->offcpu.is_reading ? RETRY_NS : OFFCPU_LATENCY_NS);
	int64_t time = MIN(now + latency, capture->next_tick);
	return capture->programs.attached & WANT_SNAPSHOTS ? MIN(time, capture->next_snapshot)
							   : time;
}

static int64_t run_idle(struct capture *capture, int64_t now)
{
	feeds_close_round(capture, false);
	return files_tidy(capture, now) ? now + FILE_RETENTION_NS + RETRY_NS : INT64_MAX;
}

int64_t round_run(struct capture *capture)
{
	eventfd_t wakes;
	eventfd_read(capture->wake_fd, &wakes);
	errands_collect(&capture->errands);
	int64_t now = clock_now_ns();
	if (!capture->demand.flags)
		return run_idle(capture, now);

	bool is_tick = now >= capture->next_tick;
	if (is_tick)
		tick(capture, now);
	perf_events_follow_hotplug(capture);
	request_snapshots(capture, now);
	scans_start_next(capture);
	losses_open_round(capture, is_tick || capture->has_new_sync);
	capture->has_new_sync = false;

	bool is_through = drain(capture, now - MARGIN_NS);

	tasks_remove_lingerers(capture);
	losses_repair(capture);
	scans_start_next(capture);
	if (is_through)
		answer_sync(capture);
	offcpu_read_sleepers(capture);
	capture->bridge.counters.late = capture->keeper.late;
	CENSUS_TELL(&capture->keeper, PROGRESS);

	// The exec of a new program, whose file must be opened soon, can lie within the margin.
	bool has_new_program = (int64_t)*capture->programs.new_program_time > capture->keeper.now;
	return next_round_time(capture, now, !is_through || has_new_program);
}

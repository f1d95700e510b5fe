#include "client/store/scan.h"

#include "base/clock.h"

// A thread that is idle for good must not make a short range cost as much as the whole file.
#define OVERTIME_NS (60 * NS_PER_S)
#define OVERTIME_EVENTS 1000000

static int feed_range(struct recording *recording, struct pass *pass, struct error *err)
{
	struct read_request request = {
		.since = pass->selection->since,
		.until = pass->selection->until,
		.events = pass_event_sets(pass),
	};
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	int result = recording_reader_open(recording, &request, &reader, err);
	if (result < 0)
		return result;

	struct event_batch batch;
	while ((result = recording_read(reader, &batch, err)) > 0)
		pass_feed(pass, &batch);
	return result;
}

int recording_scan(struct recording *recording, struct pass *pass, struct error *err)
{
	int result = feed_range(recording, pass, err);
	if (result == 0)
		pass_finish(pass, pass->selection->until);
	return result;
}

// `time` moves on to where it stops.
static int feed_overtime(struct recording *recording, struct pass *pass, int64_t *time,
			 struct error *err)
{
	struct read_request request = { .since = *time + 1,
					.until = *time + OVERTIME_NS,
					.events = pass_event_sets(pass) };
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	struct event_batch batch;
	// The first batch restates what the pass knows.
	int result = recording_reader_open(recording, &request, &reader, err)
			     ?: recording_read(reader, &batch, err);
	size_t count = 0;
	while (result > 0 && pass->overtime.open_waits && count < OVERTIME_EVENTS &&
	       (result = recording_read(reader, &batch, err)) > 0) {
		pass_feed(pass, &batch);
		count += batch.count;
		*time = batch.time;
	}
	if (result == 0)
		*time = MIN(request.until, recording_model(recording)->info.end_time);
	return MIN(result, 0);
}

int recording_scan_with_overtime(struct recording *recording, struct pass *pass, struct error *err)
{
	int64_t time = pass->selection->until;
	int result = feed_range(recording, pass, err);
	if (result == 0 && time < recording_model(recording)->info.end_time) {
		pass_begin_overtime(pass);
		result = pass->overtime.open_waits ? feed_overtime(recording, pass, &time, err) : 0;
	}
	if (result == 0)
		pass_finish(pass, time);
	return result;
}

#include "client/analysis/timeline.h"

#include "base/clock.h"

#define EPISODE_FEWEST_WAITS 10
#define EPISODE_LEAST_SHARE 0.6 // of the slow waits
#define EPISODE_LEAST_DENSITY 2.0 // beside an even spread
#define COMPANION_LEAST_OVERLAP 0.5

static size_t part_at(const struct pass *pass, int64_t time, size_t parts)
{
	double place =
		(double)(time - pass->selection->since) / (double)MAX(pass_duration(pass), 1);
	return MIN((size_t)(MAX(place, 0) * (double)parts), parts - 1);
}

static void take_wait(struct observer *observer, const struct interval *wait)
{
	struct wait_timeline *timeline = CONTAINER_OF(observer, struct wait_timeline, observer);
	if (!interval_is_measured(wait) ||
	    grouping_of_actor(&timeline->grouping, wait->actor) != timeline->group)
		return;
	if (timeline->site &&
	    wait_site(&timeline->sites, wait->wait_object, wait->stack) != timeline->site)
		return;

	int64_t length = wait->end - wait->since;
	size_t last = part_at(observer->pass, wait->end, CHART_COLUMNS);
	for (size_t i = part_at(observer->pass, wait->since, CHART_COLUMNS); i <= last; i++)
		timeline->slowest_ns[i] = MAX(timeline->slowest_ns[i], (double)length);
	if (length < timeline->slow_ns)
		return;
	struct slow_slice *slice =
		&timeline->slow[part_at(observer->pass, wait->since, WAIT_TIMELINE_SLICES)];
	slice->start = slice->count++ ? MIN(slice->start, wait->since) : wait->since;
	slice->end = wait->end;
	timeline->slow_count++;
}

void wait_timeline_observe(struct wait_timeline *timeline, struct pass *pass)
{
	uint32_t runnable = STATE_BIT(STATE_WOKEN) | STATE_BIT(STATE_PREEMPTED);
	timeline->grouping = (struct grouping){ pass, timeline->by };
	timeline->sites.model = pass->model;
	timeline->observer = (struct observer){
		.states = timeline->site ? STATE_BIT(STATE_BLOCKED) : runnable,
		.interval_ended = take_wait,
	};
	pass_add(pass, &timeline->observer);
}

void wait_timeline_deinit(struct wait_timeline *timeline)
{
	grouping_deinit(&timeline->grouping);
	wait_sites_deinit(&timeline->sites);
}

int64_t slow_threshold(const struct histogram *lengths)
{
	int64_t length =
		MAX(histogram_percentile(lengths, 99.5), 4 * histogram_percentile(lengths, 50));
	int64_t unit = 1;
	while (length / unit >= 10)
		unit *= 10;
	return MAX(length / unit * unit, 1);
}

static uint32_t find_companion(const struct pass *pass, const struct episode *episode)
{
	uint32_t best = 0;
	double best_overlap = COMPANION_LEAST_OVERLAP;
	for (uint32_t id = 1; id < pass->model->threads.count; id++) {
		const struct thread *thread = &pass->model->threads.items[id];
		int64_t start = MAX(thread->start_time, pass->selection->since);
		int64_t end = MIN(thread->end_time, pass->selection->until);
		double shared = (double)(MIN(end, episode->end) - MAX(start, episode->start));
		double overlap =
			shared / (double)(MAX(end, episode->end) - MIN(start, episode->start));
		bool covers = shared > 0.8 * (double)(episode->end - episode->start);
		if (covers && overlap > best_overlap && !thread_is_stand_in(thread)) {
			best = id;
			best_overlap = overlap;
		}
	}
	return best;
}

// The run of slices with the largest excess over an even spread.
struct episode wait_timeline_episode(const struct wait_timeline *timeline)
{
	double even = (double)timeline->slow_count / WAIT_TIMELINE_SLICES;
	double excess = 0, best_excess = 0;
	struct episode run = { 0 }, best = { 0 };
	for (size_t i = 0; i < WAIT_TIMELINE_SLICES; i++) {
		const struct slow_slice *slice = &timeline->slow[i];
		if (excess <= 0) {
			run = (struct episode){ .start = slice->start };
			excess = 0;
		}
		run.end = MAX(run.end, slice->end);
		run.slow_count += slice->count;
		excess += (double)slice->count - even;
		if (excess > best_excess) {
			best = run;
			best_excess = excess;
		}
	}

	const struct pass *pass = timeline->observer.pass;
	if (best.slow_count < EPISODE_FEWEST_WAITS)
		return (struct episode){ 0 };
	double share = (double)best.slow_count / (double)timeline->slow_count;
	double time_share = (double)(best.end - best.start) / (double)pass_duration(pass);
	if (share < EPISODE_LEAST_SHARE || share < EPISODE_LEAST_DENSITY * time_share)
		return (struct episode){ 0 };
	best.companion = find_companion(pass, &best);
	return best;
}

static void take_request(struct observer *observer, const struct event *event, uint32_t actor)
{
	const struct io_request *request = event->io;
	if (!request->transferred || request->operation > PROFILERD_IO_WRITE)
		return;
	struct traffic_timeline *timeline =
		CONTAINER_OF(observer, struct traffic_timeline, observer);
	struct device_traffic *flow =
		KEYED_AT(&timeline->flows, key_pair(request->device, request->operation));
	double column_seconds =
		(double)MAX(pass_duration(observer->pass), 1) / CHART_COLUMNS / NS_PER_S;
	flow->bytes += (int64_t)request->transferred;
	flow->bytes_per_second[part_at(observer->pass, event->time, CHART_COLUMNS)] +=
		(double)request->transferred / column_seconds;
	tally_add(&flow->actors, actor, (int64_t)request->transferred);
}

void traffic_timeline_observe(struct traffic_timeline *timeline, struct pass *pass)
{
	timeline->observer =
		(struct observer){ .kinds = EVENT_BIT(EVENT_IO_END), .event = take_request };
	pass_add(pass, &timeline->observer);
}

void traffic_timeline_deinit(struct traffic_timeline *timeline)
{
	ARRAY_FOREACH(&timeline->flows, flow)
		keyed_deinit(&flow->actors);
	keyed_deinit(&timeline->flows);
}

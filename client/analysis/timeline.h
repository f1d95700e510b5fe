// When things happened: one kind of wait, and the traffic of devices, over the range.
#pragma once

#include "client/analysis/waits.h"
#include "client/text/chart.h"

#define WAIT_TIMELINE_SLICES (10 * (size_t)CHART_COLUMNS)

// The caller sets the first four members.
struct wait_timeline {
	enum group_by by;
	uint32_t group;
	uint64_t site; // as wait_site() gives it, or 0 for time spent runnable
	int64_t slow_ns;

	struct observer observer;
	double slowest_ns[CHART_COLUMNS];
	uint64_t slow_count;
	struct slow_slice {
		uint64_t count;
		int64_t start, end;
	} slow[WAIT_TIMELINE_SLICES];
	struct grouping grouping;
	struct wait_sites sites;
};

void wait_timeline_observe(struct wait_timeline *timeline, struct pass *pass);
void wait_timeline_deinit(struct wait_timeline *timeline);

// Returns a round length above which a wait is unusual.
int64_t slow_threshold(const struct histogram *lengths);

// A short time that holds most of the slow waits.
struct episode {
	int64_t start, end;
	uint64_t slow_count; // 0 if they are few, or spread evenly
	uint32_t companion; // a thread that lived just about then; or 0
};

struct episode wait_timeline_episode(const struct wait_timeline *timeline);

struct device_traffic {
	uint64_t key; // key_pair(device, whether written)
	int64_t bytes;
	double bytes_per_second[CHART_COLUMNS];
	tally actors; // bytes
};

struct traffic_timeline {
	struct observer observer;
	KEYED(struct device_traffic) flows;
};

void traffic_timeline_observe(struct traffic_timeline *timeline, struct pass *pass);
void traffic_timeline_deinit(struct traffic_timeline *timeline);

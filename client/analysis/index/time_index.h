// Answers for any range of a recording without reading all of its events again.
//
// One pass cuts time into slices. Each keeps sums of the intervals that lie inside it, and the few
// that cross into it as they are. A range is then the sums of the slices that it covers, and the
// intervals of the two at its ends, which are read again. Samples and requests are kept whole.
#pragma once

#include "base/error.h"
#include "client/analysis/pass.h"

struct time_index;

struct time_index_options {
	// The index holds only what this selects. It and the model outlive the index.
	const struct selection *selection;
	// A guess at the number of events. Slices grow with it, which bounds the memory.
	uint64_t expected_events;
	// Feeds `pass` the scheduling events of a range, and does not finish it.
	int (*replay)(void *context, int64_t since, int64_t until, struct pass *pass,
		      struct error *err);
	void *context;
};

struct time_index *time_index_create(const struct model *model,
				     const struct time_index_options *options);
void time_index_destroy(struct time_index *index); // Accepts NULL.

// Takes the scheduling events, samples and IO of the selection's range, in order.
void time_index_feed(struct time_index *index, const struct event_batch *batch);

// Forgets at least all that lies before `time`, because it can no longer be read again.
void time_index_forget(struct time_index *index, int64_t time);

// The range that it holds. Intervals that go on at its end count as open.
int64_t time_index_start(const struct time_index *index);
int64_t time_index_end(const struct time_index *index);

// A range, and the threads that count in it.
struct index_query {
	int64_t since, until; // both included
	const bool *threads; // by id, for each of the model's; NULL for all
	// If set, the samples of all actors for which it gives one key go to one of them. A pool of
	// threads has far fewer stacks than pairs of thread and stack.
	uint64_t (*kinship)(const struct pass *pass, uint32_t actor);
};

// Gives the observers of a new pass what recording_scan() would, for the threads of the query.
// That holds for thread times, waits, profiles and the requests of io_stats. Percentiles are as
// exact as a histogram's buckets, and a wait that outlasts the range has its stack.
int time_index_scan(struct time_index *index, const struct index_query *query, struct pass *pass,
		    struct error *err);

// The same, but an interval counts only if it ends in the range, and then in full. For counters
// that add one range after another.
int time_index_scan_ends(struct time_index *index, const struct index_query *query,
			 struct pass *pass, struct error *err);

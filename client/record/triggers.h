// Watches a recorder's events for delays past a threshold, and saves the time around each as a
// recording of its own: flight.db gives flight.20270104T031200.250Z.runq.db.
#pragma once

#include "base/error.h"
#include "client/model/event.h"
#include "client/model/model.h"

enum trigger_kind {
	TRIGGER_RUNQ, // a thread was runnable and did not run
	TRIGGER_IO, // from a request's submission to its end
	TRIGGER_BLOCKED, // one wait, ended or not
	TRIGGER_KIND_COUNT,
};

struct trigger_options {
	size_t count;
	int64_t thresholds_ns[TRIGGER_KIND_COUNT]; // 0 for none
	int64_t window_ns; // saved from before the trigger
	int64_t gap_ns; // between two triggers
	int64_t dumps_kept;
};

// Adds what the user typed: "runq>20ms", or several with commas between them.
int trigger_parse(const char *text, struct trigger_options *options, struct error *err);

struct triggers;

// `path` is that of the running recording. Both arguments outlive the triggers.
int triggers_create(const struct trigger_options *options, const char *path,
		    struct triggers **triggers_ret, struct error *err);
void triggers_destroy(struct triggers *triggers); // Waits for a dump under way. Accepts NULL.

// For each segment, with the arguments of recording_writer_begin().
void triggers_begin(struct triggers *triggers, const struct model *model,
		    const struct event_batch *present);

// Dumps are made on another thread, once the file holds their time.
void triggers_follow(struct triggers *triggers, const struct model *model,
		     const struct event_batch *batch, int64_t stored_until);

// Saves a dump that still waits for the time after its trigger.
void triggers_finish(struct triggers *triggers);

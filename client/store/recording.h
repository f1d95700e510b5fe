// Reads a recording, also while it is being written. The file is not trusted: every id in the
// model and in events has been checked.
#pragma once

#include "base/error.h"
#include "client/model/event.h"
#include "client/model/model.h"

struct recording;
struct recording_reader;

struct read_request {
	int64_t since, until; // both included
	uint32_t events; // EVENTS_*
	// A hint that lets whole blocks be skipped: only the events of these threads, as `thread`,
	// `previous` or `waker`, need be complete. None means all.
	const int32_t *tids;
	size_t tid_count;
};

// Fills in the model's info and clocks. A file that is still growing is seen as it was now.
int recording_open(const char *path, struct recording **recording_ret, struct error *err);
void recording_close(struct recording *recording); // Accepts NULL.
DEFINE_CLEANUP(recording_cleanup, struct recording *, recording_close)

const char *recording_path(const struct recording *recording);
const struct model *recording_model(const struct recording *recording);
struct model *recording_model_to_change(struct recording *recording); // for recording_save()

// Adds to the model at least the rows that events from `since` to `until` refer to.
int recording_load(struct recording *recording, int64_t since, int64_t until, struct error *err);

// Loads the range, so the model does not change while it is read. Several readers can be open.
// The events open, at `since`, with the state of each live thread and the IO under way.
int recording_reader_open(struct recording *recording, const struct read_request *request,
			  struct recording_reader **reader_ret, struct error *err);
void recording_reader_close(struct recording_reader *reader); // Accepts NULL.
DEFINE_CLEANUP(recording_reader_cleanup, struct recording_reader *, recording_reader_close)

// Returns 1 with a batch, or 0 after the last.
int recording_read(struct recording_reader *reader, struct event_batch *batch_ret,
		   struct error *err);

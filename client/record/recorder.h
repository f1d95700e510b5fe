// Stores live streams in a recording: commits it as it grows, begins new segments so that old ones
// can expire, and saves the moments that triggers pick out.
#pragma once

#include "client/model/live.h"
#include "client/record/triggers.h"
#include "client/store/writer.h"

#define RECORDER_MIN_BYTES ((int64_t)MIB)

struct recorder_options {
	const char *path;
	int64_t keep_ns, max_bytes; // or 0
	int64_t commit_ns; // how soon readers see an event; 0 for the usual
	struct trigger_options triggers;
};

struct recorder;

// The path outlives the recorder.
int recorder_create(const struct recorder_options *options, struct recorder **recorder_ret,
		    struct error *err);
void recorder_destroy(struct recorder *recorder); // Accepts NULL.
DEFINE_CLEANUP(recorder_cleanup, struct recorder *, recorder_destroy)

// Makes a new stream continue what the file holds. Call it before reading the stream.
void recorder_prepare_stream(const struct recorder *recorder, struct live *live);

// Call it with each batch of `live`, empty ones too. It can renew the stream's model.
int recorder_add(struct recorder *recorder, struct live *live, const struct event_batch *batch,
		 struct error *err);

// Stores the rest of a stream, which can then be closed. A later stream follows after a gap.
int recorder_end_stream(struct recorder *recorder, struct live *live, struct error *err);

// Completes the file. `failure` is why the recording ends early, or NULL.
int recorder_finish(struct recorder *recorder, const char *failure, struct error *err);

struct recorder_progress {
	uint64_t events, lost, file_bytes;
	bool readable; // The first events of the latest stream are in the file.
};

struct recorder_progress recorder_progress(const struct recorder *recorder);

// Writes a recording from a model and its events.
//
//	recording_writer_create(path, NULL, &writer, err);
//	recording_writer_begin(writer, model, NULL, err);
//	recording_writer_add(writer, &batch, err); ...
//	recording_writer_finish(writer, err);
#pragma once

#include "base/error.h"
#include "client/model/event.h"
#include "client/model/model.h"

struct recording_writer;

struct writer_options {
	// Others read the file while it grows, and it outlives a crash. A slow disk delays nobody.
	bool live;
	// With either, old segments expire, and an earlier file of this kind is continued.
	int64_t keep_ns, max_bytes;
};

struct writer_progress {
	uint64_t file_bytes;
	uint64_t segment_bytes; // written since the first chunk of the latest segment
	int64_t stored_until; // the time up to which readers see the events
};

// `options` can be NULL. The file is made as output_file.h says.
int recording_writer_create(const char *path, const struct writer_options *options,
			    struct recording_writer **writer_ret, struct error *err);

// Without recording_writer_finish(), it leaves the file unfinished. Accepts NULL.
void recording_writer_destroy(struct recording_writer *writer);
DEFINE_CLEANUP(recording_writer_cleanup, struct recording_writer *, recording_writer_destroy)

// The info, clocks and last serial of what the file holds so far. info.end_time is 0 in a new one.
const struct model *recording_writer_facts(const struct recording_writer *writer);

// Begins a segment, whose ids are those of `model`. The model must last until the segment's last
// recording_writer_flush(), and have its info. `present` restates what was going on at the end of
// the segment before; with NULL, the segment starts at info.start_time, after a gap if need be.
int recording_writer_begin(struct recording_writer *writer, struct model *model,
			   const struct event_batch *present, struct error *err);

// Events come in time order, on CPUs below info.cpus. A loss's row has the time of its event.
int recording_writer_add(struct recording_writer *writer, const struct event_batch *batch,
			 struct error *err);

// Passes on everything so far, with the model's new and changed rows.
int recording_writer_flush(struct recording_writer *writer, struct error *err);

// Waits until what was flushed is in the file.
int recording_writer_wait(struct recording_writer *writer, struct error *err);

// Flushes up to info.end_time, and lets go of the model.
int recording_writer_end(struct recording_writer *writer, struct error *err);

// Stores why the recording ends early. Call it after the last segment has ended.
void recording_writer_note_failure(struct recording_writer *writer, const char *reason);

// Ends the segment, and leaves one whole file. Call it after a failure too.
int recording_writer_finish(struct recording_writer *writer, struct error *err);

struct writer_progress recording_writer_progress(const struct recording_writer *writer);

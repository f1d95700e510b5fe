#include "client/record/recorder.h"

#include "base/clock.h"

// With the stream's latency, this is what a kill -9 loses.
#define COMMIT_NS (750 * NS_PER_MS)

// A segment is this part of a limit, which is therefore kept that closely.
#define SEGMENTS_PER_LIMIT 12
#define SEGMENT_MIN_NS (500 * NS_PER_MS)
// These bound the recorder's memory, and what a reader loads to see a moment.
#define SEGMENT_MAX_NS (600 * NS_PER_S)
#define SEGMENT_MAX_MODEL_BYTES (4 * MIB)

// A smaller difference between two clocks' counts of a gap is no sign of a reboot.
#define SAME_BOOT_NS (2 * NS_PER_S)

struct recorder {
	struct recorder_options options;
	struct recording_writer *writer;
	struct triggers *triggers; // or NULL
	bool in_stream;
	int64_t stream_start, segment_start, committed_at, committed_until;
	size_t first_model_size, losses_counted;
	int64_t cpu_ns; // that the daemons of ended streams used
	struct recorder_progress progress;
};

int recorder_create(const struct recorder_options *options, struct recorder **recorder_ret,
		    struct error *err)
{
	AUTO(recorder_cleanup) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return error_no_memory(err);
	recorder->options = *options;
	struct writer_options writing = { true, options->keep_ns, options->max_bytes };
	int result = recording_writer_create(options->path, &writing, &recorder->writer, err);
	if (result == 0 && options->triggers.count)
		result = triggers_create(&recorder->options.triggers, options->path,
					 &recorder->triggers, err);
	if (result == 0)
		*recorder_ret = TAKE_PTR(recorder);
	return result;
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	triggers_destroy(recorder->triggers);
	recording_writer_destroy(recorder->writer);
	free(recorder);
}

// After a reboot the monotonic clock starts anew. The file's times go on, by the wall clock.
void recorder_prepare_stream(const struct recorder *recorder, struct live *live)
{
	const struct model *earlier = recording_writer_facts(recorder->writer);
	int64_t end = earlier->info.end_time, now = clock_now_ns();
	if (!end)
		return;
	int64_t gap = clock_read_ns(CLOCK_REALTIME) - model_wall_time(earlier, end);
	bool same_boot = now > end && llabs(now - end - gap) < SAME_BOOT_NS;
	live_continue(live, same_boot ? 0 : end + MAX(gap, NS_PER_S) - now, earlier->last_serial);
}

static int begin_segment(struct recorder *recorder, struct model *model,
			 const struct event_batch *present, struct error *err)
{
	recorder->segment_start = model->info.end_time;
	recorder->first_model_size = model_size(model);
	recorder->losses_counted = 1;
	if (recorder->triggers)
		triggers_begin(recorder->triggers, model, present);
	return recording_writer_begin(recorder->writer, model, present, err);
}

static int begin_stream(struct recorder *recorder, struct model *model, struct error *err)
{
	int64_t start = model->info.start_time;
	int64_t earlier_end = recording_writer_facts(recorder->writer)->info.end_time;
	recorder->in_stream = true;
	recorder->stream_start = start;
	recorder->committed_at = 0;
	int result = begin_segment(recorder, model, NULL, err);
	if (result < 0 || !earlier_end)
		return result;
	struct loss gap = { start, earlier_end, start, 0, model->info.flags, LOST_IN_GAP };
	struct event event = { start, .kind = EVENT_LOSS, .loss = model_add_loss(model, gap) };
	return recording_writer_add(recorder->writer, &(struct event_batch){ &event, 1, start },
				    err);
}

// Returns how full the segment is: 1 when the next is due.
static double segment_fullness(const struct recorder *recorder, const struct model *model)
{
	const struct recorder_options *options = &recorder->options;
	int64_t max_ns = options->keep_ns ? CLAMP(options->keep_ns / SEGMENTS_PER_LIMIT,
						  SEGMENT_MIN_NS, SEGMENT_MAX_NS)
					  : SEGMENT_MAX_NS;
	double time = (double)(model->info.end_time - recorder->segment_start) / (double)max_ns;
	// A large model is copied less often.
	double rows = (double)(model_size(model) - recorder->first_model_size) /
		      (double)MAX(recorder->first_model_size, SEGMENT_MAX_MODEL_BYTES);
	double bytes = 0;
	if (options->max_bytes)
		bytes = (double)recording_writer_progress(recorder->writer).segment_bytes *
			SEGMENTS_PER_LIMIT / (double)options->max_bytes;
	return MAX(MAX(time, bytes), rows);
}

static int begin_next_segment(struct recorder *recorder, struct live *live, struct error *err)
{
	struct event_batch present;
	live_wait_for_names(live);
	return recording_writer_end(recorder->writer, err)
		       ?: live_renew(live, &present, err)
		       ?: begin_segment(recorder, live_model(live), &present, err)
		       ?: recording_writer_flush(recorder->writer, err);
}

static void count(struct recorder *recorder, const struct model *model,
		  const struct event_batch *batch)
{
	recorder->progress.events += batch->count;
	for (; recorder->losses_counted < model->losses.count; recorder->losses_counted++)
		recorder->progress.lost += model->losses.items[recorder->losses_counted].count;
}

int recorder_add(struct recorder *recorder, struct live *live, const struct event_batch *batch,
		 struct error *err)
{
	struct model *model = live_model(live);
	if (!model->info.start_time)
		return 0;
	int result = (recorder->in_stream ? 0 : begin_stream(recorder, model, err))
			     ?: recording_writer_add(recorder->writer, batch, err);
	if (result < 0)
		return result;
	count(recorder, model, batch);
	if (recorder->triggers)
		triggers_follow(recorder->triggers, model, batch,
				recording_writer_progress(recorder->writer).stored_until);

	// Waiting for names risks a full ring, so it is put off for a while.
	double fullness = segment_fullness(recorder, model);
	int64_t now = clock_now_ns();
	if (fullness >= 2 || (fullness >= 1 && live_can_renew(live)))
		result = begin_next_segment(recorder, live, err);
	else if (batch->time > recorder->committed_until &&
		 now - recorder->committed_at >= (recorder->options.commit_ns ?: COMMIT_NS))
		result = recording_writer_flush(recorder->writer, err);
	else
		return 0;
	recorder->committed_at = now;
	recorder->committed_until = batch->time;
	return result;
}

int recorder_end_stream(struct recorder *recorder, struct live *live, struct error *err)
{
	if (!TAKE(recorder->in_stream, false))
		return 0;
	live_wait_for_names(live);
	recorder->cpu_ns += live_daemon_cpu_ns(live);
	live_model(live)->info.recorder_cpu_ns =
		recorder->cpu_ns + clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
	return recording_writer_end(recorder->writer, err);
}

int recorder_finish(struct recorder *recorder, const char *failure, struct error *err)
{
	if (recorder->triggers && recording_writer_wait(recorder->writer, err) == 0)
		triggers_finish(recorder->triggers);
	triggers_destroy(TAKE_PTR(recorder->triggers));
	if (failure)
		recording_writer_note_failure(recorder->writer, failure);
	return recording_writer_finish(recorder->writer, err);
}

struct recorder_progress recorder_progress(const struct recorder *recorder)
{
	struct writer_progress written = recording_writer_progress(recorder->writer);
	struct recorder_progress progress = recorder->progress;
	progress.file_bytes = written.file_bytes;
	progress.readable = recorder->in_stream && written.stored_until >= recorder->stream_start;
	return progress;
}

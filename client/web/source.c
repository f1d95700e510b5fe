#include "client/web/source.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "client/store/follow.h"

// The daemon reports its progress every second.
#define STALL_NS (3 * NS_PER_S)
#define BYTES_PER_EVENT 3
// The model keeps the rows of expired events, until this many times as much has expired as is left.
#define REOPEN_RATIO 2

static int replay(void *context, int64_t since, int64_t until, struct pass *pass, struct error *err)
{
	struct source *source = context;
	struct read_request request = { since, until, EVENTS_SCHEDULING };
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	int result = recording_reader_open(source->recording, &request, &reader, err);
	struct event_batch batch;
	while (reader && (result = recording_read(reader, &batch, err)) > 0)
		pass_feed(pass, &batch);
	return result;
}

static void forget_tree(struct source *source)
{
	call_tree_deinit(&source->tree);
	source->tree = (struct call_tree){ source_model(source), .by_function = true };
}

static int begin_index(struct source *source, struct error *err)
{
	const struct capture_info *info = &source_model(source)->info;
	struct selection *selection = &source->selection;
	struct stat file = { 0 };
	stat(recording_path(source->recording), &file);
	double share = (double)(MIN(selection->until, info->end_time) - selection->since) /
		       (double)MAX(info->end_time - info->start_time, 1);
	struct time_index_options options = {
		selection, (uint64_t)((double)file.st_size * share / BYTES_PER_EVENT), replay,
		source
	};
	source->index = time_index_create(source_model(source), &options);
	source->opened_start = info->start_time;
	source->state = SOURCE_LOADING;
	source->grew_at = clock_now_ns();
	forget_tree(source);
	struct read_request request = { selection->since, selection->until,
					EVENTS_SCHEDULING | EVENTS_SAMPLES | EVENTS_IO };
	return recording_reader_open(source->recording, &request, &source->reader, err);
}

int source_init(struct source *source, struct error *err)
{
	source->origin = source_model(source)->info.start_time;
	if (source->follows)
		source->selection.until = TIME_NEVER;
	return begin_index(source, err);
}

void source_deinit(struct source *source)
{
	call_tree_deinit(&source->tree);
	source->tree = (struct call_tree){ 0 };
	recording_reader_close(TAKE_PTR(source->reader));
	time_index_destroy(TAKE_PTR(source->index));
	recording_close(TAKE_PTR(source->reopened));
}

// Returns 1 if there is more to read.
static int index_events(struct source *source, int64_t budget_ns)
{
	int64_t start = clock_now_ns();
	struct event_batch batch;
	int result;
	while ((result = recording_read(source->reader, &batch, &source->failure)) > 0) {
		time_index_feed(source->index, &batch);
		if (clock_now_ns() - start >= budget_ns)
			break;
	}
	return result;
}

static int reopen(struct source *source)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	int result =
		recording_open(recording_path(source->recording), &recording, &source->failure);
	if (result < 0)
		return result;
	source_deinit(source);
	source->recording = source->reopened = TAKE_PTR(recording);
	source->selection.since =
		MAX(source->selection.since, source_model(source)->info.start_time);
	return begin_index(source, &source->failure) ?: index_events(source, INT64_MAX);
}

static int follow(struct source *source)
{
	int result = recording_follow(source->recording, &source->failure);
	if (result <= 0)
		return result;
	source->grew_at = clock_now_ns();
	forget_tree(source); // Names arrive after their stacks.
	const struct capture_info *info = &source_model(source)->info;
	if ((info->start_time - source->opened_start) / REOPEN_RATIO >
		    info->end_time - info->start_time ||
	    info->start_time > time_index_end(source->index) + 1)
		return reopen(source);
	time_index_forget(source->index, info->start_time);
	return 0;
}

static enum source_state step(struct source *source, int64_t budget_ns)
{
	if (source->follows && follow(source) < 0)
		return SOURCE_BROKEN;
	int result = index_events(source, budget_ns);
	if (result < 0)
		return SOURCE_FAILED;
	if (result > 0)
		return source->state == SOURCE_LOADING ? SOURCE_LOADING : SOURCE_LIVE;
	if (source->follows && !source_model(source)->info.finished)
		return clock_now_ns() - source->grew_at > STALL_NS ? SOURCE_STALLED : SOURCE_LIVE;
	recording_reader_close(TAKE_PTR(source->reader));
	return SOURCE_COMPLETE;
}

bool source_advance(struct source *source, int64_t budget_ns)
{
	enum source_state before = source->state;
	if (before >= SOURCE_COMPLETE)
		return false;
	int64_t end = time_index_end(source->index);
	source->state = step(source, budget_ns);
	return source->state != before || time_index_end(source->index) != end;
}

int source_complete(struct source *source, struct error *err)
{
	if (source->state == SOURCE_LOADING)
		source_advance(source, INT64_MAX);
	return source->state >= SOURCE_FAILED ? error_set(err, -EIO, "%s", source->failure.message)
					      : 0;
}

const char *source_state_name(const struct source *source)
{
	static const char *const names[] = { "loading",	 "live",   "stalled",
					     "complete", "failed", "failed" };
	return names[source->state];
}

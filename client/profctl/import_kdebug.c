#include "client/profctl/import_kdebug.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "client/profctl/daemon_link.h"
#include "client/record/recorder.h"

bool import_is_kdebug(const void *start, size_t size)
{
	struct cursor cursor = cursor_over(start, size);
	uint64_t version = cursor_uint(&cursor, 4);
	return version == 0x55aa0101 || version == 0x55aa0200 || version == 0x55aa0300 ||
	       version == 0x1000;
}

// The file has no date in it, so the recording is taken to begin when the file was written.
static void describe(struct model *model, const char *input)
{
	struct capture_info info = model->info;
	info.system = "XNU";
	info.host = info.machine = "";
	info.recorder_pid = 0;
	model_set_info(model, info);
	struct stat status = { 0 };
	stat(input, &status);
	model_add_clocks(model, (struct clock_reading){ info.start_time, info.start_time,
							status.st_mtime * NS_PER_S });
}

static int record(struct live *live, struct recorder *recorder, const char *input,
		  struct error *err)
{
	bool is_described = false;
	struct event_batch batch;
	int result;
	while ((result = live_read(live, -1, &batch, err)) > 0) {
		if (live_model(live)->info.start_time && !TAKE(is_described, true))
			describe(live_model(live), input);
		if ((result = recorder_add(recorder, live, &batch, err)) < 0)
			break;
	}
	struct error later;
	result = result ?: recorder_end_stream(recorder, live, err);
	int finish_result = recorder_finish(recorder, result < 0 ? err->message : NULL,
					    result < 0 ? &later : err);
	return result ?: finish_result;
}

static int record_replay(struct profilerd *connection, const char *input, const char *output,
			 struct kdebug_totals *totals_ret, struct error *err)
{
	struct live_options options = {
		.is_replay = true,
		.subscription = { sizeof(options.subscription), .flags = PROFILERD_ALL_EVENTS },
	};
	struct recorder_options recording = { .path = output };
	AUTO(live_cleanup) struct live *live = NULL;
	AUTO(recorder_cleanup) struct recorder *recorder = NULL;
	int result = live_open(connection, &options, &live, err)
		       ?: recorder_create(&recording, &recorder, err)
		       ?: record(live, recorder, input, err);
	if (result < 0)
		return result;
	const struct capture_info *info = &live_model(live)->info;
	struct recorder_progress progress = recorder_progress(recorder);
	*totals_ret = (struct kdebug_totals){ info->end_time - info->start_time, progress.events,
					      progress.lost };
	return 0;
}

int import_kdebug(const char *input, const char *output, struct kdebug_totals *totals_ret,
		  struct error *err)
{
	struct profilerd *connection;
	pid_t daemon;
	int result = daemon_start_replay(input, &connection, &daemon, err);
	if (result < 0)
		return result;
	result = record_replay(connection, input, output, totals_ret, err);
	TEMP_FAILURE_RETRY(waitpid(daemon, NULL, 0));
	return result;
}

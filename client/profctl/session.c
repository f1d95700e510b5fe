#include "client/profctl/session.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "client/profctl/daemon_link.h"
#include "client/profctl/progress_line.h"
#include "client/report/summary.h"
#include "client/store/output_file.h"
#include "client/text/units.h"

#define TICK_MS 250
#define PROGRESS_NS (450 * NS_PER_MS)
#define BACKGROUND_LATENCY_MS 200
#define WATCHED_LATENCY_MS 25
#define WATCHED_COMMIT_NS (50 * NS_PER_MS)
#define RECONNECT_MS 100
// Whoever restarts the daemon gets this long, before root starts one of its own.
#define RESTART_PATIENCE_NS (3 * NS_PER_S)

struct run {
	const struct session *session;
	struct live_input *input;
	struct recorder *recorder;
	char *absolute_path;
	int watch; // of the file
	bool announced;
	struct progress_line progress;
	int64_t start_time, shown_at;
};

static void show_progress(struct run *run)
{
	int64_t now = clock_now_ns();
	if (now - MAX(run->shown_at, run->start_time) < PROGRESS_NS)
		return;
	run->shown_at = now;
	struct recorder_progress progress = recorder_progress(run->recorder);
	char text[256];
	snprintf(text, sizeof(text), "Recording for %s: %s events, %s lost, %s. Ctrl-C stops.",
		 DURATION(now - run->start_time), COUNT(progress.events), COUNT(progress.lost),
		 BYTES(progress.file_bytes));
	progress_line_show(&run->progress, text);
}

static void heed_stop(struct run *run)
{
	if (output_file_should_stop(run->watch))
		live_input_end(run->input);
}

static int subscribe(struct run *run, bool may_start_daemon, struct error *err)
{
	const struct session *session = run->session;
	struct live_options options = { .subscription = { .name = session->name,
							  .label = run->absolute_path } };
	if (session->name)
		options.subscription.latency_ms = BACKGROUND_LATENCY_MS;
	if (session->watched)
		options.subscription.latency_ms = WATCHED_LATENCY_MS;
	int result = live_input_subscribe(run->input, options, may_start_daemon, err);
	if (result == -EBUSY && session->name)
		return error_set(err, result,
				 "a recording called '%s' is already running\n"
				 "  stop it, or give this one another --name",
				 session->name);
	return result;
}

static int follow_stream(struct run *run, struct error *err)
{
	struct live *live = live_input_stream(run->input);
	recorder_prepare_stream(run->recorder, live);
	if (!run->announced)
		live_hurry(live);
	int tick_ms = run->session->watched ? WATCHED_LATENCY_MS : TICK_MS;
	struct event_batch batch;
	int result;
	while ((result = live_input_read(run->input, run->announced ? tick_ms : 1, &batch, err)) >
	       0) {
		if ((result = recorder_add(run->recorder, live, &batch, err)) < 0)
			break;
		show_progress(run);
		heed_stop(run);
		if (!run->announced && recorder_progress(run->recorder).readable) {
			run->announced = true;
			run->session->started(run->session);
		}
	}
	struct error later;
	int end_result = recorder_end_stream(run->recorder, live, result < 0 ? &later : err);
	return result ?: end_result;
}

// Returns 1 with a new stream, or 0 if it is time to end.
static int reconnect(struct run *run, struct error *err)
{
	log_line("the daemon went away; the recording goes on when it is back");
	int64_t lost_at = clock_now_ns();
	while (!live_input_should_end(run->input, RECONNECT_MS)) {
		int result = subscribe(run, clock_now_ns() - lost_at > RESTART_PATIENCE_NS, err);
		if (result == 0)
			return 1;
		if (result == -ENOENT || result == -EACCES || result == -EINVAL || result == -EBUSY)
			return result;
		heed_stop(run);
	}
	return 0;
}

static int create_file(struct run *run, struct error *err)
{
	const struct session *session = run->session;
	struct recorder_options options = session->recording;
	options.path = run->absolute_path;
	options.commit_ns = session->watched ? WATCHED_COMMIT_NS : 0;
	int result = session->subscribed ? session->subscribed(session, err) : 0;
	return result ?: recorder_create(&options, &run->recorder, err);
}

static int record(struct run *run, struct error *err)
{
	run->watch = output_file_watch(run->absolute_path, err);
	int result = MIN(run->watch, 0) ?: live_input_release(run->input, err);
	run->start_time = clock_now_ns();
	while (result == 0 && (result = follow_stream(run, err)) == -ECONNRESET &&
	       (run->session->name || run->session->watched)) {
		result = reconnect(run, err);
		if (result <= 0)
			break;
		result = 0;
	}
	progress_line_clear(&run->progress);
	struct error later;
	int finish_result = recorder_finish(run->recorder, result < 0 ? err->message : NULL,
					    result < 0 ? &later : err);
	if (result == 0 && finish_result == 0 && !run->announced)
		run->session->started(run->session);
	return result ?: finish_result;
}

// These come after COMMAND has forked, so that it does not inherit them.
static void prepare_process(void)
{
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

int session_run(const struct session *session, const struct invocation *invocation,
		struct live_input **input_ret, struct error *err)
{
	if (strcmp(session->recording.path, "-") == 0)
		return error_usage(err, "a recording needs a regular file; it cannot go to stdout");
	AUTO_FREE char *absolute_path = output_path_resolve(session->recording.path, err);
	if (!absolute_path)
		return -ENOENT;
	int result = live_input_prepare(invocation, DEFAULT_FLAGS, input_ret, err);
	if (result < 0)
		return result;
	prepare_process();

	struct run run = {
		.session = session,
		.input = *input_ret,
		.absolute_path = absolute_path,
		.watch = -1,
		.announced = !session->started,
		.progress.shares_terminal = invocation->command,
	};
	// A refusal by the daemon leaves an earlier file alone.
	result = subscribe(&run, true, err) ?: create_file(&run, err) ?: record(&run, err);
	recorder_destroy(run.recorder);
	fd_cleanup(&run.watch);
	return result;
}

int session_summarize(const char *path, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	int result = recording_open(path, &recording, err) ?: summary_print(recording, stderr, err);
	if (result < 0)
		return result;
	const struct capture_info *info = &recording_model(recording)->info;
	if (info->finished && !*info->failure)
		return 0;
	return error_set(err, -EIO, "%s ended early: %s", path,
			 info->finished ? info->failure : "its recorder could not finish it");
}

// profctl stat
#include "base/clock.h"
#include "client/profctl/input.h"
#include "client/profctl/live_input.h"
#include "client/report/stat_rows.h"
#include "client/store/scan.h"
#include "client/text/units.h"

#define SHORTEST_PERIOD_NS NS_PER_MS
#define MOST_PERIODS 10000000
#define ROWS_ON_SCREEN 8
#define LIVE_POLL_MS 100

static int64_t every_ns = NS_PER_S, limit = -1;
static int by = BY_PROCESS;
static bool json, csv;

static int stat_file(const struct invocation *invocation, struct stat_rows *stat, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection = { 0 };
	int result = input_refuse_capture(invocation, err)
			     ?: input_open(invocation, invocation_argument(invocation, 0),
					   &recording, &selection, err);
	if (result < 0)
		return result;
	if (!model_has(recording_model(recording), HAS_SAMPLES | HAS_SCHEDULING | HAS_IO))
		return error_set(
			err, -ENODATA,
			"%s holds only processes and threads\n  record again without --flags",
			recording_path(recording));

	if ((selection.until - selection.since) / every_ns > MOST_PERIODS)
		return error_usage(
			err,
			"that makes more than %s intervals: lengthen --every, or shorten the range",
			COUNT(MOST_PERIODS));

	AUTO(pass_deinit) struct pass pass = pass_over(recording_model(recording), &selection);
	periods_observe(&stat->periods, &pass, every_ns);
	return recording_scan(recording, &pass, err) ?: stat_rows_finish(stat);
}

// Forgets the threads that have ended, so that memory stays flat.
static int renew(struct live *live, struct pass *pass, struct periods *periods, int64_t time,
		 struct error *err)
{
	pass_cut(pass, time);
	periods_save(periods);
	struct event_batch present;
	int result = live_renew(live, &present, err);
	if (result < 0)
		return result;
	pass_restart(pass, live_model(live));
	periods_restart(periods);
	pass_feed(pass, &present);
	return 0;
}

static int follow_input(struct live_input *input, struct selection *selection,
			struct stat_rows *stat, struct error *err)
{
	struct live *live = live_input_stream(input);
	struct event_batch batch;
	int result = live_input_read_first(input, &batch, err);
	selection->since = live_model(live)->info.start_time;
	AUTO(pass_deinit) struct pass pass = pass_over(live_model(live), selection);
	periods_observe(&stat->periods, &pass, every_ns);
	for (; result > 0 && stat->result == 0;
	     result = live_input_read(input, batch.count ? 0 : LIVE_POLL_MS, &batch, err)) {
		pass_feed(&pass, &batch);
		if (!live_has_outgrown(live) || !live_can_renew(live))
			continue;
		result = renew(live, &pass, &stat->periods, batch.time, err);
		if (result < 0)
			return result;
	}
	if (result < 0)
		return result;
	selection->until = pass.model->info.end_time;
	pass_finish(&pass, selection->until);
	return stat_rows_finish(stat);
}

static int stat_live(const struct invocation *invocation, struct stat_rows *stat, struct error *err)
{
	struct selection selection;
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = input_select_live(invocation, &selection, err)
			     ?: live_input_start(invocation, HAS_SCHEDULING | HAS_IO, &input, err);
	return result ?: follow_input(input, &selection, stat, err) ?: live_input_exit_status(input);
}

static int run_stat(const struct invocation *invocation, struct error *err)
{
	if (json && csv)
		return error_usage(err, "--json and --csv do not go together");
	if (every_ns < SHORTEST_PERIOD_NS)
		return error_usage(err, "--every takes at least 1ms");
	enum rows_format format = json ? ROWS_JSON_LINES : csv ? ROWS_CSV : ROWS_TABLE;
	size_t usual_limit = format == ROWS_TABLE ? ROWS_ON_SCREEN : 0;
	AUTO(stat_rows_deinit) struct stat_rows stat;
	stat_rows_init(&stat, stdout, format, by, limit < 0 ? usual_limit : (size_t)limit, err);
	return invocation->arguments.count ? stat_file(invocation, &stat, err)
					   : stat_live(invocation, &stat, err);
}

const struct command stat_command = {
	.name = "stat",
	.summary = "print running, runnable and blocked time, interval by interval",
	.synopsis = "[FILE] [OPTIONS] [-- COMMAND]",
	.description =
		"Prints a row for each process and interval: the time that its threads ran, waited for a\n"
		"CPU (in all, and the longest wait) and were blocked, and its block IO. Without FILE it\n"
		"listens live.\n",
	.examples = "sudo profctl stat --by cgroup --every 5s\n"
		    "sudo profctl stat --pid 1520 --by thread --json\n"
		    "profctl stat profile.db --every 100ms --csv\n",
	.max_arguments = 1,
	.takes = TAKES_CAPTURE | TAKES_COMMAND | TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "every", 0, OPTION_DURATION, &every_ns, "TIME",
			  "the length of an interval (default 1s)" },
			{ "by", 0, OPTION_CHOICE, &by, "KEY",
			  "a row for each thread, process, command or cgroup",
			  (const char *const[]){ "thread", "process", "command", "cgroup", NULL } },
			{ "limit", 0, OPTION_COUNT, &limit, "N",
			  "the busiest N in each interval; 0 for all" },
			{ "json", 0, OPTION_FLAG, &json, NULL, "print one JSON object a line" },
			{ "csv", 0, OPTION_FLAG, &csv, NULL, "print CSV" },
			{ 0 },
		},
	.run = run_stat,
};

#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/platform.h"
#include "base/text.h"
#include "client/profctl/input.h"
#include "client/profctl/session.h"
#include "client/text/terminal.h"

#define NAME_MAX_LENGTH 64

static struct session session = {
	.recording.path = DEFAULT_RECORDING,
	.recording.triggers = { .window_ns = 30 * NS_PER_S,
				.gap_ns = 60 * NS_PER_S,
				.dumps_kept = 20 },
};
static text_list triggers;
static bool foreground;
static int starter = -1; // a pipe to the process that the user waits for

static void announce(const struct session *started)
{
	terminal_print(stderr, "Recording '%s' into %s (pid %d). To end it: profctl stop ",
		       started->name, started->recording.path, (int)getpid());
	terminal_shell_word(stderr, started->name);
	fputc('\n', stderr);
	if (starter < 0)
		return;
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	(void)!write(starter, "", 1);
	fd_cleanup(&starter);
}

// Returns 0 in the recorder. The starter exits when that is running, or with its status.
static int detach(struct error *err)
{
	platform_close_from(STDERR_FILENO + 1);
	int ends[2], status = 0;
	pid_t recorder = pipe(ends) < 0 ? -1 : fork();
	if (recorder < 0)
		return error_errno(err, "cannot start the recorder");
	close(ends[recorder ? 1 : 0]);
	if (recorder) {
		char byte;
		if (read(ends[0], &byte, 1) != 1 && waitpid(recorder, &status, 0) < 0)
			_exit(EXIT_FAILURE);
		_exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
	}
	setsid();
	starter = ends[1];
	fcntl(starter, F_SETFD, FD_CLOEXEC);
	return 0;
}

static int check_triggers(uint32_t flags, struct error *err)
{
	struct trigger_options *options = &session.recording.triggers;
	AUTO(array_cleanup) text_list texts = TAKE(triggers, (text_list){ 0 });
	for (size_t i = 0; i < texts.count; i++)
		if (trigger_parse(texts.items[i], options, err) < 0)
			return WRONG_USAGE;
	const int64_t *thresholds = options->thresholds_ns;
	if ((thresholds[TRIGGER_RUNQ] || thresholds[TRIGGER_BLOCKED]) &&
	    !(flags & (B_SYSTEM_PROFILER_SCHEDULING_EVENTS | PROFILERD_OFFCPU_EVENTS)))
		return error_usage(err, "a trigger on runq or blocked needs sched in --flags");
	if (thresholds[TRIGGER_IO] && !(flags & B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS))
		return error_usage(err, "a trigger on io needs io in --flags");
	return options->dumps_kept ? 0 : error_usage(err, "--trigger-dumps takes at least 1");
}

static int run_start(const struct invocation *invocation, struct error *err)
{
	// The default name is the file's, without folders and suffix.
	static char default_name[NAME_MAX_LENGTH + 1];
	const char *file = path_short_name(session.recording.path), *dot = strrchr(file, '.');
	snprintf(default_name, sizeof(default_name), "%.*s",
		 (int)(dot && dot != file ? (size_t)(dot - file) : strlen(file)), file);
	session.name = session.name ?: default_name;
	session.started = announce;
	if (strchr(session.name, '/') || strlen(session.name) > NAME_MAX_LENGTH)
		return error_usage(err, "--name takes up to %d characters, without a /",
				   NAME_MAX_LENGTH);
	if (session.recording.max_bytes && session.recording.max_bytes < RECORDER_MIN_BYTES)
		return error_usage(err, "--max-size takes at least 1M");

	AUTO(live_input_cleanup) struct live_input *input = NULL;
	return check_triggers(invocation->flags ?: DEFAULT_FLAGS, err)
		       ?: (foreground ? 0 : detach(err))
		       ?: session_run(&session, invocation, &input, err);
}

const struct command start_command = {
	.name = "start",
	.summary = "record in the background, or keep a flight recording",
	.synopsis = "[OPTIONS]",
	.description =
		"Returns once capture runs. The recording goes on until profctl stop or --duration, and\n"
		"every reading command takes its NAME meanwhile. With --keep or --max-size it is a flight\n"
		"recorder: old events expire, and an earlier flight recording in FILE is continued.\n"
		"A trigger saves the time around a delay in a file of its own, beside FILE.\n",
	.examples = "sudo profctl start --flags sched,samples; sleep 10; sudo profctl stop\n"
		    "sudo profctl start --name flight -o flight.db --keep 10m --max-size 1G\n"
		    "sudo profctl start --pid 1520 --keep 1m --trigger 'runq>20ms'\n",
	.takes = TAKES_CAPTURE,
	.options =
		(const struct command_option[]){
			{ "output", 'o', OPTION_TEXT, &session.recording.path, "FILE",
			  "where to write (default " DEFAULT_RECORDING ")" },
			{ "name", 0, OPTION_TEXT, &session.name, "NAME",
			  "what other commands call it (default: FILE without its suffix)" },
			{ "keep", 0, OPTION_DURATION, &session.recording.keep_ns, "TIME",
			  "keep only this much time, such as 10m" },
			{ "max-size", 0, OPTION_SIZE, &session.recording.max_bytes, "SIZE",
			  "keep only this much data, such as 1G" },
			{ "trigger", 0, OPTION_TEXTS, &triggers, "RULE",
			  "'runq>20ms', 'io>100ms' or 'blocked>5s'; can be repeated" },
			{ "trigger-window", 0, OPTION_DURATION,
			  &session.recording.triggers.window_ns, "TIME",
			  "how much to save from before a trigger (default 30s)" },
			{ "trigger-gap", 0, OPTION_DURATION, &session.recording.triggers.gap_ns,
			  "TIME", "the least time between two triggers (default 60s)" },
			{ "trigger-dumps", 0, OPTION_COUNT, &session.recording.triggers.dumps_kept,
			  "N", "how many of their files to keep (default 20)" },
			{ "foreground", 0, OPTION_FLAG, &foreground, NULL,
			  "do not detach, as under a service manager" },
			{ 0 },
		},
	.run = run_start,
};

// profctl top
#include <fcntl.h>
#include <signal.h>

#include "base/clock.h"
#include "client/profctl/input.h"
#include "client/profctl/live_input.h"
#include "client/store/scan.h"
#include "client/top/display.h"

#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define FIRST_PERIOD_NS (250 * NS_PER_MS) // so that the screen is not empty for long
#define KEY_POLL_MS 30

static int64_t every_ns = NS_PER_S;
static int by = BY_PROCESS, order = MEASURE_CPU;

struct top {
	struct selection selection;
	struct pass pass;
	struct top_figures figures;
	struct top_period period;
	struct display display;
};

static void top_deinit(struct top *top)
{
	display_close(&top->display);
	top_period_deinit(&top->period);
	top_figures_deinit(&top->figures);
	pass_deinit(&top->pass);
}

static int open_display(struct top *top, bool is_live, struct error *err)
{
	top->display = (struct display){ &top->period, { by, order }, .is_live = is_live };
	return display_open(&top->display, err);
}

static int top_of_file(const struct invocation *invocation, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	AUTO(top_deinit) struct top top = { 0 };
	int result = input_refuse_capture(invocation, err)
			     ?: input_open(invocation, invocation_argument(invocation, 0),
					   &recording, &top.selection, err);
	if (result < 0)
		return result;
	top.pass = pass_over(recording_model(recording), &top.selection);
	top_figures_observe(&top.figures, &top.pass);
	if ((result = recording_scan(recording, &top.pass, err)) < 0)
		return result;
	top_period_take(&top.period, &top.figures, top.selection.since, top.selection.until);
	result = open_display(&top, false, err);
	while (result == 0 && !top.display.wants_to_quit)
		display_take_keys(&top.display, 1000);
	return result;
}

// Forgets the threads that have ended, so that memory stays flat.
static int renew(struct top *top, struct live *live, struct error *err)
{
	struct event_batch present;
	struct model *old = NULL;
	int result = live_renew_keeping(live, &present, &old, err);
	top_period_adopt(&top->period, old);
	if (result < 0)
		return result;
	pass_restart(&top->pass, live_model(live));
	pass_feed(&top->pass, &present);
	return 0;
}

static int end_period(struct top *top, struct live *live, int64_t start, int64_t end,
		      struct error *err)
{
	AUTO(top_period_deinit) struct top_period unseen = { 0 };
	bool has_all_names = live_can_renew(live);
	pass_cut(&top->pass, end);
	top_period_take(top->display.paused ? &unseen : &top->period, &top->figures, start, end);
	if (!top->display.paused)
		display_update(&top->display);
	return has_all_names && live_has_outgrown(live) ? renew(top, live, err) : 0;
}

static int follow(struct top *top, struct live_input *input, struct error *err)
{
	struct live *live = live_input_stream(input);
	struct event_batch batch;
	int64_t start = 0, due = 0, next_keys = 0;
	int result;
	for (int wait_ms = 0; (result = live_input_read(input, wait_ms, &batch, err)) > 0;) {
		if (!start && (start = live_model(live)->info.start_time)) {
			top->selection.since = start;
			top->pass = pass_over(live_model(live), &top->selection);
			top_figures_observe(&top->figures, &top->pass);
			due = start + MIN(every_ns, FIRST_PERIOD_NS);
		}
		wait_ms = batch.count ? 0 : KEY_POLL_MS;
		if (start)
			pass_feed(&top->pass, &batch);
		if (start && batch.time >= due) {
			due = MAX(due + every_ns, batch.time + every_ns / 2);
			result = end_period(top, live, TAKE(start, batch.time), batch.time, err);
		}
		if (clock_now_ns() >= next_keys) {
			display_take_keys(&top->display, 0);
			next_keys = clock_now_ns() + KEY_POLL_MS / 2 * NS_PER_MS;
		}
		if (result < 0 || top->display.wants_to_quit)
			break;
	}
	return MIN(result, 0);
}

// COMMAND must neither read our keys nor write over the screen. What it would have written on the
// terminal goes to `output`.
static int start_apart(const struct invocation *invocation, FILE *output,
		       struct live_input **input_ret, struct error *err)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	int saved[3];
	for (int fd = 0; fd < 3; fd++) {
		saved[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, 3) : -1;
		if (saved[fd] >= 0)
			dup2(fd == STDIN_FILENO ? nothing : fileno(output), fd);
	}
	int result = live_input_start(invocation, DEFAULT_FLAGS, input_ret, err);
	for (int fd = 0; fd < 3; fd++) {
		if (saved[fd] >= 0)
			dup2(saved[fd], fd);
		fd_cleanup(&saved[fd]);
	}
	return result;
}

static void print_output(FILE *output)
{
	char buffer[16 * KIB];
	ssize_t size;
	for (off_t at = 0; (size = pread(fileno(output), buffer, sizeof(buffer), at)) > 0;
	     at += size)
		fwrite(buffer, 1, (size_t)size, stdout);
	fflush(stdout);
}

static int top_live(const struct invocation *invocation, struct error *err)
{
	AUTO(file_cleanup) FILE *output = tmpfile();
	if (!output || fcntl(fileno(output), F_SETFD, FD_CLOEXEC) < 0)
		return error_errno(err, "cannot make a scratch file");
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	AUTO(top_deinit) struct top top = { 0 };
	int result = input_select_live(invocation, &top.selection, err)
			     ?: start_apart(invocation, output, &input, err)
			     ?: open_display(&top, true, err) ?: follow(&top, input, err);
	display_close(&top.display);
	if (result == 0 && top.display.wants_to_quit && invocation->command) {
		raise(SIGINT); // The input passes it on.
		live_input_should_end(input, KEY_POLL_MS);
	}
	result = result ?: live_input_exit_status(input);
	print_output(output);
	return top.display.wants_to_quit ? MIN(result, 0) : result;
}

static int run_top(const struct invocation *invocation, struct error *err)
{
	if (every_ns < SHORTEST_PERIOD_NS || every_ns > 3600 * NS_PER_S)
		return error_usage(err, "--every takes 100ms to 1h");
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return error_set(err, -ENOTTY,
				 "top needs a terminal\n  for a pipe or a file, use profctl stat");
	return invocation->arguments.count ? top_of_file(invocation, err)
					   : top_live(invocation, err);
}

const struct command top_command = {
	.name = "top",
	.summary = "watch processes and their hot functions on the terminal",
	.synopsis = "[FILE] [OPTIONS] [-- COMMAND]",
	.description =
		"Shows who runs, waits for a CPU, is blocked and does IO, with the hot functions and the\n"
		"waits of the selected row. It counts every process, however briefly that lives. Without\n"
		"FILE it listens live. The key ? lists the others.\n",
	.examples = "sudo profctl top\n"
		    "sudo profctl top --pid 1520 --by thread --sort delay\n"
		    "sudo profctl top -- make -j8\n",
	.max_arguments = 1,
	.takes = TAKES_CAPTURE | TAKES_COMMAND | TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "every", 0, OPTION_DURATION, &every_ns, "TIME",
			  "the length of a period (default 1s)" },
			{ "by", 0, OPTION_CHOICE, &by, "KEY",
			  "a row for each thread, process, command or cgroup",
			  (const char *const[]){ "thread", "process", "command", "cgroup", NULL } },
			{ "sort", 0, OPTION_CHOICE, &order, "COLUMN",
			  "cpu, runnable, delay, blocked, iowait, io or switches",
			  (const char *const[]){ "cpu", "runnable", "delay", "blocked", "iowait",
						 "io", "switches", NULL } },
			{ 0 },
		},
	.run = run_top,
};

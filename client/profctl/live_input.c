#include "client/profctl/live_input.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "client/profctl/daemon_link.h"
#include "client/profctl/launch.h"
#include "client/text/terminal.h"

#define START_POLL_MS 100
#define IDENTITY_FLAGS \
	(B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS | PROFILERD_DETAIL_EVENTS)

// After a signal, the command gets this long to end inside the recording.
#define SIGNAL_GRACE_NS (200 * NS_PER_MS)

struct live_input {
	const struct invocation *invocation;
	uint32_t flags;
	struct launch launch;
	struct live *live;
	int64_t deadline;
	bool stopping;
};

// A handler writes a byte here, which ends a poll() that began just after the signal too.
static int wake_pipe[2] = { -1, -1 };
static volatile sig_atomic_t signals_seen, ending_signal, signal_to_forward;

static void note_signal(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;
	signals_seen = true;
	if (number != SIGCHLD)
		ending_signal = number;
	// What the terminal sends reaches the command too.
	if (number != SIGCHLD && info->si_pid)
		signal_to_forward = number;
	(void)!write(wake_pipe[1], "", 1);
	errno = saved_errno;
}

static int watch_signals(struct error *err)
{
	if (wake_pipe[0] < 0 && pipe(wake_pipe) < 0)
		return error_errno(err, "cannot watch for signals");
	for (size_t i = 0; i < 2; i++) {
		fcntl(wake_pipe[i], F_SETFD, FD_CLOEXEC);
		fcntl(wake_pipe[i], F_SETFL, O_NONBLOCK);
	}
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGCHLD };
	struct sigaction action = { .sa_sigaction = note_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct sigaction before;
		sigaction(numbers[i], &action, &before);
		if (numbers[i] == SIGHUP && before.sa_handler == SIG_IGN)
			sigaction(SIGHUP, &before, NULL); // under nohup
	}
	return 0;
}

static uint32_t needed_flags(uint32_t flags)
{
	if (flags & PROFILERD_OFFCPU_EVENTS)
		flags |= B_SYSTEM_PROFILER_SCHEDULING_EVENTS;
	// Scheduling needs images for the names of futexes.
	if (flags & (B_SYSTEM_PROFILER_SAMPLING_EVENTS | B_SYSTEM_PROFILER_SCHEDULING_EVENTS))
		flags |= B_SYSTEM_PROFILER_IMAGE_EVENTS;
	return flags | IDENTITY_FLAGS;
}

int live_input_prepare(const struct invocation *invocation, uint32_t default_flags,
		       struct live_input **input_ret, struct error *err)
{
	if (invocation->whole_system + !!invocation->pids.count + !!invocation->cgroup > 1)
		return error_usage(err, "-a, --pid and --cgroup do not go together");
	AUTO(live_input_cleanup) struct live_input *input = calloc(1, sizeof(*input));
	if (!input)
		return error_no_memory(err);
	input->invocation = invocation;
	input->flags = needed_flags(invocation->flags ?: default_flags);
	input->deadline = TIME_NEVER;
	int result =
		invocation->command ? launch_prepare(&input->launch, invocation->command, err) : 0;
	result = result ?: watch_signals(err);
	if (result == 0)
		*input_ret = TAKE_PTR(input);
	return result;
}

static int describe(struct live_input *input, int32_t main_pid, struct error *err)
{
	char *const *command = input->invocation->command;
	AUTO_FREE char *text = command ? launch_describe(command) : NULL;
	if (command && !text)
		return error_no_memory(err);
	struct model *model = live_model(input->live);
	model->info.command = model_intern_string(model, text);
	model->info.main_pid = main_pid;
	return 0;
}

int live_input_subscribe(struct live_input *input, struct live_options options,
			 bool may_start_daemon, struct error *err)
{
	const struct invocation *invocation = input->invocation;
	struct profilerd_options *wanted = &options.subscription;
	int64_t hertz = invocation->frequency_hz ?: DEFAULT_FREQUENCY_HZ;
	int32_t child = input->launch.pid;
	options.socket_path = invocation->socket_path;
	wanted->size = sizeof(*wanted);
	wanted->flags = input->flags;
	wanted->interval_us = (uint32_t)MAX((1000000 + hertz / 2) / hertz, 1);
	wanted->buffer_size = (uint64_t)invocation->buffer_bytes;
	wanted->stack_depth = (uint32_t)MIN(invocation->stack_depth, UINT32_MAX);
	wanted->snapshot_interval_ms = (uint32_t)MIN(
		ALIGN_UP(invocation->snapshot_interval_ns, NS_PER_MS) / NS_PER_MS, UINT32_MAX);
	wanted->cgroup = invocation->cgroup;
	wanted->pids = invocation->pids.items;
	wanted->pid_count = invocation->pids.count;
	if (child && !invocation->whole_system && !wanted->cgroup && !wanted->pid_count) {
		wanted->pids = &child;
		wanted->pid_count = 1;
		options.launched_pid = child;
	}

	live_input_disconnect(input);
	input->stopping = false;
	struct profilerd *connection;
	int result = daemon_connect(invocation->socket_path, may_start_daemon, &connection, err)
			     ?: live_open(connection, &options, &input->live, err);
	if (result < 0)
		return result;
	return describe(input,
			wanted->pid_count ? wanted->pids[0]
			: wanted->cgroup  ? 0
					  : child,
			err);
}

int live_input_release(struct live_input *input, struct error *err)
{
	int64_t duration_ns = input->invocation->duration_ns;
	int result = input->launch.pid ? launch_release(&input->launch, err) : 0;
	if (duration_ns && __builtin_add_overflow(clock_now_ns(), duration_ns, &input->deadline))
		input->deadline = TIME_NEVER;
	return result;
}

int live_input_start(const struct invocation *invocation, uint32_t default_flags,
		     struct live_input **input_ret, struct error *err)
{
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = live_input_prepare(invocation, default_flags, &input, err)
			     ?: live_input_subscribe(input, (struct live_options){ 0 }, true, err)
			     ?: live_input_release(input, err);
	if (result == 0)
		*input_ret = TAKE_PTR(input);
	return result;
}

void live_input_close(struct live_input *input)
{
	if (!input)
		return;
	live_close(input->live);
	launch_deinit(&input->launch);
	free(input);
}

void live_input_disconnect(struct live_input *input)
{
	live_close(TAKE_PTR(input->live));
}

struct live *live_input_stream(const struct live_input *input)
{
	return input->live;
}

static void handle_signals(struct live_input *input)
{
	if (!TAKE(signals_seen, false))
		return;
	char bytes[64];
	(void)!read(wake_pipe[0], bytes, sizeof(bytes));
	struct launch *launch = &input->launch;
	bool is_running = launch->pid && !launch_check(launch, false);
	if (signal_to_forward && is_running)
		kill(launch->pid, TAKE(signal_to_forward, 0));
	if (launch->ended || (ending_signal && !is_running))
		input->deadline = 0;
	else if (ending_signal)
		input->deadline = MIN(input->deadline, clock_now_ns() + SIGNAL_GRACE_NS);
}

// Waits for a signal, for `fd` unless it is -1, or until the earlier of timeout and deadline.
static void await(struct live_input *input, int fd, int timeout_ms, int64_t deadline)
{
	int64_t left_ms = (deadline - clock_now_ns()) / NS_PER_MS + 1;
	left_ms = CLAMP(left_ms, 0, timeout_ms < 0 ? INT32_MAX : timeout_ms);
	struct pollfd fds[] = { { wake_pipe[0], POLLIN }, { fd, POLLIN } };
	if (poll(fds, ARRAY_SIZE(fds), (int)left_ms) > 0 && fds[0].revents)
		signals_seen = true;
	handle_signals(input);
}

void live_input_end(struct live_input *input)
{
	input->deadline = 0;
}

bool live_input_should_end(struct live_input *input, int timeout_ms)
{
	if (timeout_ms)
		await(input, -1, timeout_ms, input->deadline);
	handle_signals(input);
	return input->deadline != TIME_NEVER && clock_now_ns() >= input->deadline;
}

static int read_at_once(struct live_input *input, struct event_batch *batch_ret, struct error *err)
{
	if (live_input_should_end(input, 0) && !TAKE(input->stopping, true)) {
		int result = live_stop(input->live, err);
		if (result < 0)
			return result;
	}
	return live_read(input->live, 0, batch_ret, err);
}

int live_input_read(struct live_input *input, int timeout_ms, struct event_batch *batch_ret,
		    struct error *err)
{
	if (timeout_ms && !live_has_batch(input->live) &&
	    (input->stopping || !live_input_should_end(input, 0)))
		await(input, live_fd(input->live), timeout_ms,
		      input->stopping ? TIME_NEVER : input->deadline);
	int result = read_at_once(input, batch_ret, err);
	if (result == 0 && launch_check(&input->launch, false))
		live_model(input->live)->info.exit_status = input->launch.exit_status;
	return result;
}

int live_input_read_first(struct live_input *input, struct event_batch *batch_ret,
			  struct error *err)
{
	int result;
	do
		result = live_input_read(input, START_POLL_MS, batch_ret, err);
	while (result > 0 && !live_model(input->live)->info.start_time);
	return result;
}

void live_input_wait_for_signal(struct live_input *input)
{
	while (!ending_signal)
		await(input, -1, -1, TIME_NEVER);
}

int live_input_exit_status(struct live_input *input)
{
	struct launch *launch = &input->launch;
	if (!launch->pid || launch_check(launch, false))
		return launch->exit_status;
	terminal_line(stderr, "profctl: waiting for %s (pid %d), which is no longer recorded",
		      launch->program, launch->pid);
	ending_signal = 0;
	while (!launch->ended && !ending_signal)
		await(input, -1, -1, TIME_NEVER);
	return launch->ended ? launch->exit_status : 128 + ending_signal;
}

#include "client/profctl/capture.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "client/profctl/daemon_link.h"
#include "client/profctl/launch.h"
#include "client/text/terminal.h"

#define DEFAULT_FREQUENCY_HZ 999
#define IDENTITY_FLAGS \
	(B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS | PROFILERD_DETAIL_EVENTS)

// After a signal, the command gets this long to end inside the recording.
#define SIGNAL_GRACE_NS (200 * NS_PER_MS)

struct capture {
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

int capture_prepare(const struct invocation *invocation, uint32_t default_flags,
		    struct capture **capture_ret, struct error *err)
{
	if (invocation->whole_system + !!invocation->pids.count + !!invocation->cgroup > 1)
		return error_usage(err, "-a, --pid and --cgroup do not go together");
	AUTO(capture_cleanup) struct capture *capture = calloc(1, sizeof(*capture));
	if (!capture)
		return error_no_memory(err);
	capture->invocation = invocation;
	capture->flags = needed_flags(invocation->flags ?: default_flags);
	capture->deadline = TIME_NEVER;
	int result = invocation->command
			     ? launch_prepare(&capture->launch, invocation->command, err)
			     : 0;
	result = result ?: watch_signals(err);
	if (result == 0)
		*capture_ret = TAKE_PTR(capture);
	return result;
}

static int describe(struct capture *capture, int32_t main_pid, struct error *err)
{
	char *const *command = capture->invocation->command;
	AUTO_FREE char *text = command ? launch_describe(command) : NULL;
	if (command && !text)
		return error_no_memory(err);
	struct model *model = live_model(capture->live);
	model->info.command = model_intern_string(model, text);
	model->info.main_pid = main_pid;
	return 0;
}

int capture_subscribe(struct capture *capture, struct live_options options, bool may_start_daemon,
		      struct error *err)
{
	const struct invocation *invocation = capture->invocation;
	struct profilerd_options *wanted = &options.subscription;
	int64_t hertz = invocation->frequency_hz ?: DEFAULT_FREQUENCY_HZ;
	int32_t child = capture->launch.pid;
	options.socket_path = invocation->socket_path;
	wanted->size = sizeof(*wanted);
	wanted->flags = capture->flags;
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

	capture_disconnect(capture);
	capture->stopping = false;
	struct profilerd *connection;
	int result = daemon_connect(invocation->socket_path, may_start_daemon, &connection, err)
			     ?: live_open(connection, &options, &capture->live, err);
	if (result < 0)
		return result;
	return describe(capture,
			wanted->pid_count ? wanted->pids[0]
			: wanted->cgroup  ? 0
					  : child,
			err);
}

int capture_release(struct capture *capture, struct error *err)
{
	int64_t duration_ns = capture->invocation->duration_ns;
	int result = capture->launch.pid ? launch_release(&capture->launch, err) : 0;
	if (duration_ns && __builtin_add_overflow(clock_now_ns(), duration_ns, &capture->deadline))
		capture->deadline = TIME_NEVER;
	return result;
}

int capture_start(const struct invocation *invocation, uint32_t default_flags,
		  struct capture **capture_ret, struct error *err)
{
	AUTO(capture_cleanup) struct capture *capture = NULL;
	int result = capture_prepare(invocation, default_flags, &capture, err)
			     ?: capture_subscribe(capture, (struct live_options){ 0 }, true, err)
			     ?: capture_release(capture, err);
	if (result == 0)
		*capture_ret = TAKE_PTR(capture);
	return result;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	live_close(capture->live);
	launch_deinit(&capture->launch);
	free(capture);
}

void capture_disconnect(struct capture *capture)
{
	live_close(TAKE_PTR(capture->live));
}

struct live *capture_live(const struct capture *capture)
{
	return capture->live;
}

static void handle_signals(struct capture *capture)
{
	if (!TAKE(signals_seen, false))
		return;
	char bytes[64];
	(void)!read(wake_pipe[0], bytes, sizeof(bytes));
	struct launch *launch = &capture->launch;
	bool is_running = launch->pid && !launch_check(launch, false);
	if (signal_to_forward && is_running)
		kill(launch->pid, TAKE(signal_to_forward, 0));
	if (launch->ended || (ending_signal && !is_running))
		capture->deadline = 0;
	else if (ending_signal)
		capture->deadline = MIN(capture->deadline, clock_now_ns() + SIGNAL_GRACE_NS);
}

// Waits for a signal, for `fd` unless it is -1, or until the earlier of timeout and deadline.
static void await(struct capture *capture, int fd, int timeout_ms, int64_t deadline)
{
	int64_t left_ms = (deadline - clock_now_ns()) / NS_PER_MS + 1;
	left_ms = CLAMP(left_ms, 0, timeout_ms < 0 ? INT32_MAX : timeout_ms);
	struct pollfd fds[] = { { wake_pipe[0], POLLIN }, { fd, POLLIN } };
	if (poll(fds, ARRAY_SIZE(fds), (int)left_ms) > 0 && fds[0].revents)
		signals_seen = true;
	handle_signals(capture);
}

bool capture_should_end(struct capture *capture, int timeout_ms)
{
	if (timeout_ms)
		await(capture, -1, timeout_ms, capture->deadline);
	handle_signals(capture);
	return capture->deadline != TIME_NEVER && clock_now_ns() >= capture->deadline;
}

static int read_at_once(struct capture *capture, struct event_batch *batch_ret, struct error *err)
{
	if (capture_should_end(capture, 0) && !TAKE(capture->stopping, true)) {
		int result = live_stop(capture->live, err);
		if (result < 0)
			return result;
	}
	return live_read(capture->live, 0, batch_ret, err);
}

int capture_read(struct capture *capture, int timeout_ms, struct event_batch *batch_ret,
		 struct error *err)
{
	if (timeout_ms && !live_has_batch(capture->live) &&
	    (capture->stopping || !capture_should_end(capture, 0)))
		await(capture, live_fd(capture->live), timeout_ms,
		      capture->stopping ? TIME_NEVER : capture->deadline);
	int result = read_at_once(capture, batch_ret, err);
	if (result == 0 && launch_check(&capture->launch, false))
		live_model(capture->live)->info.exit_status = capture->launch.exit_status;
	return result;
}

void capture_wait_for_signal(struct capture *capture)
{
	while (!ending_signal)
		await(capture, -1, -1, TIME_NEVER);
}

int capture_exit_status(struct capture *capture)
{
	struct launch *launch = &capture->launch;
	if (!launch->pid || launch_check(launch, false))
		return launch->exit_status;
	terminal_line(stderr, "profctl: waiting for %s (pid %d), which is no longer recorded",
		      launch->program, launch->pid);
	ending_signal = 0;
	while (!launch->ended && !ending_signal)
		await(capture, -1, -1, TIME_NEVER);
	return launch->ended ? launch->exit_status : 128 + ending_signal;
}

#include "daemon/monitor.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/log.h"
#include "daemon/engine.h"
#include "daemon/service.h"
#include "daemon/timer.h"
#include "kernel-bridge/bridge.h"

#define STOP_PATIENCE_NS (3 * NS_PER_S)

struct monitor {
	const struct monitor_options *options;
	bool root_only;
	pid_t engine;
	int control, bridge;
	struct event_base *loop;
	struct event *watchdog, *stop_timer;
	int64_t watchdog_period_ns;
	bool is_ready, is_stopping;
	struct error failure; // as the engine told it
};

void monitor_silence(void)
{
	AUTO_CLOSE int null = open("/dev/null", O_RDWR);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
}

static void tell_engine(const struct monitor *monitor, const struct control_message *message)
{
	send(monitor->control, message, sizeof(*message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

// The service manager hears from us only if the engine's loop answers.
static void on_watchdog(evutil_socket_t fd, short what, void *context)
{
	struct monitor *monitor = context;
	tell_engine(monitor, &(struct control_message){ .type = CONTROL_PING });
	timer_set(monitor->watchdog, clock_now_ns() + monitor->watchdog_period_ns);
}

static void on_control(evutil_socket_t socket, short what, void *context)
{
	struct monitor *monitor = context;
	struct control_message message;
	if (recv(socket, &message, sizeof(message), MSG_WAITALL) != sizeof(message)) {
		event_base_loopbreak(monitor->loop);
	} else if (message.type == CONTROL_PING) {
		service_tell_alive();
	} else if (message.type == CONTROL_FAILED) {
		memcpy(monitor->failure.message, message.error.message,
		       sizeof(monitor->failure.message) - 1);
	} else if (message.type == CONTROL_READY && !monitor->is_ready) {
		monitor->is_ready = true;
		monitor->options->on_ready(monitor->options->context);
		service_tell_ready();
		if (monitor->watchdog_period_ns)
			on_watchdog(-1, 0, monitor);
	}
}

static void on_reload(evutil_socket_t number, short what, void *context)
{
	const struct monitor *monitor = context;
	const char *path = monitor->options->config_path;
	struct control_message message = { .type = CONTROL_CONFIG };
	struct error err;
	if (config_load(&message.config, path, &err) < 0) {
		log_line("%s; the old settings stay", err.message);
		return;
	}
	message.config.root_only = monitor->root_only;
	tell_engine(monitor, &message);
	log_line("reloaded %s", path ?: config_default_path);
}

static void on_stop(evutil_socket_t number, short what, void *context)
{
	struct monitor *monitor = context;
	if (monitor->is_stopping)
		return;
	monitor->is_stopping = true;
	service_tell_stopping();
	shutdown(monitor->control, SHUT_WR);
	timer_set(monitor->stop_timer, clock_now_ns() + STOP_PATIENCE_NS);
}

static void on_stop_overdue(evutil_socket_t fd, short what, void *context)
{
	const struct monitor *monitor = context;
	event_base_loopbreak(monitor->loop);
}

static void *serve_bridge(void *context)
{
	const struct monitor *monitor = context;
	bridge_monitor(monitor->bridge, monitor->engine);
	shutdown(monitor->control, SHUT_RDWR);
	return NULL;
}

static sigset_t handled_signals(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	return signals;
}

static int supervise(struct monitor *monitor, struct error *err)
{
	pthread_t thread;
	int result = -pthread_create(&thread, NULL, serve_bridge, monitor);
	if (result < 0)
		return error_system(err, result, "cannot start a thread");
	pthread_detach(thread);

	AUTO(loop_cleanup) struct event_base *loop = monitor->loop = loop_create();
	if (!loop)
		return error_errno(err, "cannot make an event loop");
	monitor->watchdog = evtimer_new(loop, on_watchdog, monitor);
	monitor->stop_timer = evtimer_new(loop, on_stop_overdue, monitor);
	struct event *events[] = {
		event_new(loop, monitor->control, EV_READ | EV_PERSIST, on_control, monitor),
		evsignal_new(loop, SIGHUP, on_reload, monitor),
		evsignal_new(loop, SIGTERM, on_stop, monitor),
		evsignal_new(loop, SIGINT, on_stop, monitor),
	};
	bool is_whole = monitor->watchdog && monitor->stop_timer;
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		is_whole = is_whole && events[i] && event_add(events[i], NULL) == 0;

	sigset_t signals = handled_signals();
	pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
	if (!is_whole || event_base_dispatch(loop) < 0)
		result = error_errno(err, "cannot wait for events");
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		event_cleanup(&events[i]);
	event_cleanup(&monitor->watchdog);
	event_cleanup(&monitor->stop_timer);
	return result;
}

// An engine that has begun to exit keeps its status.
static int reap(const struct monitor *monitor, struct error *err)
{
	int status = 0;
	kill(monitor->engine, SIGKILL);
	while (waitpid(monitor->engine, &status, 0) < 0 && errno == EINTR)
		;
	if (monitor->failure.message[0])
		return error_set(err, -EIO, "%s", monitor->failure.message);
	if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
		return error_set(err, -EIO, "the engine exited with status %d",
				 WEXITSTATUS(status));
	if (WIFSIGNALED(status) && !(monitor->is_stopping && WTERMSIG(status) == SIGKILL))
		return error_set(err, -EIO, "the engine was ended by signal %d (%s)",
				 WTERMSIG(status), strsignal(WTERMSIG(status)));
	return 0;
}

static int start_engine(struct monitor *monitor, struct listener *listener,
			const struct config *config, struct error *err)
{
	int control[2], bridge[2];
	if (socketpair(AF_UNIX, bridge_socket_type, 0, control) < 0 ||
	    socketpair(AF_UNIX, bridge_socket_type, 0, bridge) < 0)
		return error_errno(err, "cannot make a socket for the engine");
	pid_t own_pid = getpid();
	monitor->engine = fork();
	if (monitor->engine < 0)
		return error_errno(err, "cannot start the engine");
	if (monitor->engine == 0) {
		close(control[0]);
		close(bridge[0]);
		fd_cleanup(&listener->lock);
		if (monitor->options->is_quiet)
			monitor_silence();
		struct engine_sockets sockets = { listener->socket, control[1], bridge[1] };
		_exit(engine_run(&sockets, config, own_pid));
	}
	close(control[1]);
	close(bridge[1]);
	monitor->control = control[0];
	monitor->bridge = bridge[0];
	return 0;
}

int monitor_run(struct listener *listener, const struct config *config,
		const struct monitor_options *options, struct error *err)
{
	// The bridge's thread can outlast this call.
	static struct monitor monitor;
	monitor = (struct monitor){ .options = options,
				    .root_only = config->root_only,
				    .watchdog_period_ns = service_watchdog_period_ns() };
	sigset_t signals = handled_signals();
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);

	int result = start_engine(&monitor, listener, config, err);
	if (result < 0)
		return result;
	struct error unused;
	result = supervise(&monitor, err);
	int fate = reap(&monitor, result < 0 ? &unused : err);
	return result ?: fate;
}

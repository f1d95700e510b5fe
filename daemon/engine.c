#include "daemon/engine.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/log.h"
#include "daemon/sandbox.h"
#include "daemon/server.h"
#include "daemon/timer.h"

static void tell_monitor(int socket, const struct control_message *message)
{
	send(socket, message, sizeof(*message), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_control(evutil_socket_t socket, short what, void *context)
{
	struct server *server = context;
	struct control_message message;
	if (recv(socket, &message, sizeof(message), MSG_WAITALL) != sizeof(message))
		event_base_loopbreak(server->loop);
	else if (message.type == CONTROL_CONFIG)
		server_reconfigure(server, &message.config);
	else
		tell_monitor(socket, &message);
}

static void raise_priority(const struct config *config)
{
	if (setpriority(PRIO_PROCESS, 0, (int)config->nice) < 0)
		log_line("cannot run at nice %d, so a busy machine may lose events: %s",
			 (int)config->nice, strerror(errno));
}

static int serve(struct server *server, const struct engine_sockets *sockets, struct error *err)
{
	AUTO(event_cleanup)
	struct event *control =
		event_new(server->loop, sockets->control, EV_READ | EV_PERSIST, on_control, server);
	if (!control || event_add(control, NULL) < 0 || server_start(server, sockets->listener) < 0)
		return error_set(err, -ENOMEM,
				 "cannot start to serve: out of memory or descriptors");
	tell_monitor(sockets->control, &(struct control_message){ .type = CONTROL_READY });
	int result = event_base_dispatch(server->loop) < 0
			     ? error_errno(err, "cannot wait for events")
			     : 0;
	server_stop(server);
	return result;
}

static int run(struct server *server, const struct engine_sockets *sockets, struct error *err)
{
	const struct config *config = &server->config;
	struct bridge_config bridge_config = {
		.sink = hub_sink(&server->hub),
		.monitor_socket = sockets->bridge,
		.max_threads = (size_t)config->max_threads,
		.max_images_per_team = (size_t)config->max_images,
	};
	raise_priority(config);
	struct bridge *bridge;
	int result = bridge_create(&bridge, &bridge_config, err)
			     ?: sandbox_enter(config->engine_uid, config->engine_gid, err);
	if (result < 0)
		return result;
	server->loop = loop_create();
	if (!server->loop || hub_init(&server->hub, bridge, config, server->loop) < 0)
		return error_set(err, -ENOMEM,
				 "cannot start to serve: out of memory or descriptors");
	return serve(server, sockets, err);
}

int engine_run(const struct engine_sockets *sockets, const struct config *config, pid_t monitor)
{
	// The monitor answers these, also when a terminal or a service manager sends them to both.
	signal(SIGTERM, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);

	// The exit releases the bridge: waiting for its threads could mean waiting for a file.
	static struct server server;
	server = (struct server){ .config = *config,
				  .monitor_pid = monitor,
				  .start_time = clock_now_ns() };
	struct control_message failure = { .type = CONTROL_FAILED };
	if (run(&server, sockets, &failure.error) == 0)
		return EXIT_SUCCESS;
	tell_monitor(sockets->control, &failure);
	return EXIT_FAILURE;
}

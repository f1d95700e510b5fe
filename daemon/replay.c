#include "daemon/replay.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "daemon/server.h"
#include "daemon/timer.h"
#include "kernel-bridge/darwin/replay.h"

static int serve(struct server *server, struct bridge *bridge, int socket, struct error *err)
{
	AUTO(loop_cleanup) struct event_base *loop = server->loop = loop_create();
	if (!loop) {
		bridge_destroy(bridge);
		return error_errno(err, "cannot make an event loop");
	}
	int result = hub_init(&server->hub, bridge, &server->config, loop) < 0 ||
				     server_start_for_one(server, socket) < 0
			     ? error_no_memory(err)
			     : 0;
	if (result == 0 && event_base_dispatch(loop) < 0)
		result = error_errno(err, "cannot wait for events");
	server_stop(server);
	hub_deinit(&server->hub);
	return result;
}

static int open_replay(struct server *server, int fd, const char *path, struct bridge **bridge_ret,
		       struct error *err)
{
	if (fd < 0)
		return error_errno(err, "cannot open %s", path);
	struct bridge_config config = {
		.sink = hub_sink(&server->hub),
		.max_threads = (size_t)server->config.max_threads,
		.max_images_per_team = (size_t)server->config.max_images,
	};
	int result = kd_replay_create(bridge_ret, fd, &config, err);
	return result < 0 ? error_set(err, result, "cannot replay %s: %s", path, err->message) : 0;
}

int replay_serve(const char *path, int socket, const struct config *config, struct error *err)
{
	signal(SIGPIPE, SIG_IGN);
	struct stat status;
	bool has_client = fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode);
	struct server server = { .config = *config, .spare_fd = -1, .start_time = clock_now_ns() };
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct bridge *bridge = NULL;
	int result = open_replay(&server, fd, path, &bridge, err);
	if (result < 0 && has_client)
		server_turn_away(socket, result, err->message);
	if (result < 0)
		return result;
	if (has_client)
		return serve(&server, bridge, socket, err);
	bridge_destroy(bridge);
	return error_set(err, -ENOTSOCK,
			 "--replay serves the socket that is its standard input, and that is none\n"
			 "  to make a recording, run: profctl import %s",
			 path);
}

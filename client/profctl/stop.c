#include <limits.h>
#include <string.h>

#include "client/profctl/daemon_link.h"
#include "client/profctl/input.h"
#include "client/profctl/session.h"
#include "client/store/output_file.h"

// Suggested commands read better with the path that the user would type.
static const char *shortened(const char *path)
{
	AUTO_FREE char *here = getcwd(NULL, 0);
	size_t length = here ? strlen(here) : 0;
	bool is_below = length && strncmp(path, here, length) == 0 && path[length] == '/';
	return is_below && path[length + 1] != '-' ? path + length + 1 : path;
}

static int stop_file(const char *path, struct error *err)
{
	return output_file_stop_writer(path, err) ?: session_summarize(path, err);
}

// Only the daemon knows names, but a name is most often that of a file here.
static int stop_without_daemon(const char *name, const char *socket_path, struct error *err)
{
	char path[PATH_MAX] = DEFAULT_RECORDING;
	if (name)
		snprintf(path, sizeof(path), "%s.db", name);
	if (output_file_is_claimed(path))
		return stop_file(path, err);
	return error_set(err, -ENOENT,
			 "no recording is running into %s, and no profilerd listens on %s\n"
			 "  a recorder outlives its daemon; to end one, name its file: "
			 "profctl stop FILE",
			 path, profilerd_socket_path(socket_path));
}

static int run_stop(const struct invocation *invocation, struct error *err)
{
	const char *name = invocation_argument(invocation, 0);
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_subscription *running;
	int result =
		daemon_find_recording(invocation->socket_path, name, &connection, &running, err);
	if (result < 0 && name && output_file_is_claimed(name))
		return stop_file(name, err);
	if (result == -ECONNREFUSED)
		return stop_without_daemon(name, invocation->socket_path, err);
	if (result < 0)
		return result;
	AUTO_FREE char *path = strdup(running->label);
	if (!path)
		return error_no_memory(err);
	result = profilerd_stop(connection, running->id);
	if (result < 0 && result != -ENOENT)
		return error_set(err, result, "%s", profilerd_error(connection));
	return output_file_wait_until_free(path, err) ?: session_summarize(shortened(path), err);
}

const struct command stop_command = {
	.name = "stop",
	.summary = "end a background recording, and summarise it",
	.synopsis = "[NAME|FILE] [OPTIONS]",
	.description =
		"Returns once the file is complete. NAME is needed only if you have several.\n"
		"By its FILE, a recording can be stopped even while the daemon is down.\n",
	.examples = "sudo profctl stop\n"
		    "sudo profctl stop flight\n"
		    "sudo profctl stop /var/tmp/flight.db\n",
	.max_arguments = 1,
	.takes = TAKES_SOCKET,
	.run = run_stop,
};

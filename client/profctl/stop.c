#include <string.h>

#include "client/profctl/daemon_link.h"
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

static int run_stop(const struct invocation *invocation, struct error *err)
{
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_subscription *running;
	int result =
		daemon_find_recording(invocation->socket_path, invocation_argument(invocation, 0),
				      &connection, &running, err);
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
	.synopsis = "[NAME] [OPTIONS]",
	.description =
		"Returns once the file is complete. NAME is needed only if you have several.\n",
	.examples = "sudo profctl stop\n"
		    "sudo profctl stop flight\n",
	.max_arguments = 1,
	.takes = TAKES_SOCKET,
	.run = run_stop,
};

#include "client/profctl/input.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/profctl/daemon_link.h"
#include "client/store/output_file.h"
#include "client/text/terminal.h"

#define THREADS_LISTED 8
#define CATCH_UP_NS (2 * NS_PER_S)
#define CATCH_UP_POLL_MS 40

// A file of that name wins over a running recording. The caller frees the path.
static int find_path(const struct invocation *invocation, const char *name, char **path_ret,
		     struct error *err)
{
	const char *path = name ?: DEFAULT_RECORDING;
	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (name && !strchr(name, '/') && !(exists && S_ISREG(status.st_mode))) {
		const struct profilerd_subscription *running;
		int result = daemon_find_recording(invocation->socket_path, name, &connection,
						   &running, err);
		if (result == 0)
			path = running->label;
		else if (result == -EINVAL)
			return result;
		else if (!exists && result == -ECONNREFUSED)
			return error_set(
				err, -ENOENT,
				"there is no file %s\n"
				"  without a daemon, a running recording goes by its file's name",
				name);
		else if (!exists)
			return error_set(
				err, -ENOENT,
				"there is no file %s, and no running recording of that name", name);
	} else if (!name && !exists) {
		return error_set(err, -ENOENT,
				 "there is no " DEFAULT_RECORDING " here\n"
				 "  name a recording, or make one: profctl record -- COMMAND");
	}
	return (*path_ret = strdup(path)) ? 0 : error_no_memory(err);
}

// A recorder commits about once a second, and whoever asks expects to see what just happened.
static int open_up_to_now(const char *path, struct recording **recording_ret, struct error *err)
{
	int64_t asked_at = clock_read_ns(CLOCK_REALTIME), deadline = clock_now_ns() + CATCH_UP_NS;
	for (;; poll(NULL, 0, CATCH_UP_POLL_MS)) {
		recording_close(TAKE_PTR(*recording_ret));
		int result = recording_open(path, recording_ret, err);
		if ((result < 0 && result != -ENODATA) || clock_now_ns() > deadline)
			return result;
		const struct model *model = result < 0 ? NULL : recording_model(*recording_ret);
		if (model && (model->info.finished ||
			      model_wall_time(model, model->info.end_time) >= asked_at))
			return 0;
	}
}

static int check_threads(const struct recording *recording, const struct selection *selection,
			 struct error *err)
{
	const struct model *model = recording_model(recording);
	char listed[500] = "";
	size_t count = 0;
	for (uint32_t id = 1; id < model->threads.count; id++) {
		const struct thread *thread = &model->threads.items[id];
		if (thread_is_stand_in(thread) || thread->start_time > selection->until ||
		    thread->end_time < selection->since)
			continue;
		if (selection_has_thread(selection, model, id))
			return 0;
		if (count++ < THREADS_LISTED)
			text_append(listed, sizeof(listed), "%s%s %d", *listed ? ", " : ": ",
				    thread->name, thread->tid);
	}
	return error_set(err, -ENOENT,
			 "no thread in %s matches the selection\n  it has %zu in that time%s%s",
			 recording_path(recording), count, listed,
			 count > THREADS_LISTED ? ", and others" : "");
}

static void warn_if_incomplete(const struct recording *recording, bool is_running)
{
	const struct capture_info *info = &recording_model(recording)->info;
	const char *path = recording_path(recording);
	if (is_running)
		terminal_line(stderr, "profctl: %s is unfinished: it is still being recorded",
			      path);
	else if (!info->finished)
		terminal_line(
			stderr,
			"profctl: %s is unfinished: its recorder was killed, or it was copied "
			"while being written",
			path);
	else if (*info->failure)
		terminal_line(stderr, "profctl: %s ended early: %.*s", path,
			      (int)strcspn(info->failure, "\n"), info->failure);
}

int input_open(const struct invocation *invocation, const char *name,
	       struct recording **recording_ret, struct selection *selection_ret, struct error *err)
{
	AUTO_FREE char *path = NULL;
	int result = find_path(invocation, name, &path, err);
	if (result < 0)
		return result;
	bool is_running = output_file_is_claimed(path);
	AUTO(recording_cleanup) struct recording *recording = NULL;
	result = is_running && !invocation->until ? open_up_to_now(path, &recording, err)
						  : recording_open(path, &recording, err);
	if (result < 0)
		return result;

	struct selection selection = {
		.min_duration_ns = invocation->min_duration_ns,
		.pids = invocation->pids.items,
		.pid_count = invocation->pids.count,
		.threads = invocation->threads.items,
		.thread_count = invocation->threads.count,
		.cgroup = invocation->cgroup,
	};
	result = selection_set_range(&selection, recording_model(recording), invocation->since,
				     invocation->until, err);
	if (result == -EINVAL)
		return WRONG_USAGE;
	result = result ?: recording_load(recording, selection.since, selection.until, err);
	if (result == 0 && selection_limits_threads(&selection))
		result = check_threads(recording, &selection, err);
	if (result < 0)
		return result;
	warn_if_incomplete(recording, is_running);
	*recording_ret = TAKE_PTR(recording);
	*selection_ret = selection;
	return 0;
}

int input_refuse_capture(const struct invocation *invocation, struct error *err)
{
	if (invocation->command || invocation->flags || invocation->duration_ns ||
	    invocation->frequency_hz || invocation->whole_system || invocation->buffer_bytes ||
	    invocation->stack_depth || invocation->snapshot_interval_ns)
		return error_usage(
			err,
			"a FILE is read as it was recorded: leave out COMMAND, --flags, -F, -a, --duration,\n"
			"  --buffer-size, --stack-depth and --snapshot-every");
	return 0;
}

int input_select_live(const struct invocation *invocation, struct selection *selection_ret,
		      struct error *err)
{
	if (invocation->since || invocation->until)
		return error_usage(err, "--since and --until need a FILE; live, use --duration");
	*selection_ret = (struct selection){ .until = TIME_NEVER,
					     .min_duration_ns = invocation->min_duration_ns,
					     .threads = invocation->threads.items,
					     .thread_count = invocation->threads.count };
	return 0;
}

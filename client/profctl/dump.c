#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "client/profctl/daemon_link.h"
#include "client/profctl/input.h"
#include "client/store/output_file.h"
#include "client/store/save.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

static const char *output;
static int64_t last_ns;

static int save(const struct invocation *invocation, const char *name, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection;
	int result = input_open(invocation, name, &recording, &selection, err);
	if (result < 0)
		return result;
	result = output_check_differs(output, recording_path(recording), err)
			 ?: recording_save(recording, &selection, output, err);
	if (result < 0)
		return result;
	struct stat status;
	int64_t start = model_wall_time(recording_model(recording), selection.since);
	terminal_line(stderr, "Wrote %s (%s): %s from %s.", output,
		      BYTES(stat(output, &status) == 0 ? (uint64_t)status.st_size : 0),
		      DURATION(selection.until - selection.since), units_clock(start).text);
	return 0;
}

static int run_dump(const struct invocation *invocation, struct error *err)
{
	if (!output)
		return error_usage(err, "dump needs a file to write: -o FILE");
	if (invocation->min_duration_ns)
		return error_usage(err, "a dump keeps every wait: give --min when you read it");
	if (last_ns && invocation->since)
		return error_usage(err, "--last and --since do not go together");
	struct invocation chosen = *invocation;
	char since[32];
	if (last_ns) {
		snprintf(since, sizeof(since), "-%lldns", (long long)last_ns);
		chosen.since = since;
	}
	if (invocation->arguments.count)
		return save(&chosen, invocation_argument(invocation, 0), err);

	AUTO(connection_cleanup) struct profilerd *connection = NULL;
	const struct profilerd_subscription *running;
	return daemon_find_recording(invocation->socket_path, NULL, &connection, &running, err)
		       ?: save(&chosen, running->label, err);
}

const struct command dump_command = {
	.name = "dump",
	.summary = "save a part of a recording as a file of its own",
	.synopsis = "[NAME|FILE] -o FILE [OPTIONS]",
	.description =
		"Writes a fresh recording that holds the selection and nothing else. Without NAME, it\n"
		"takes your only running recording, which goes on.\n",
	.examples = "sudo profctl dump --last 30s -o spike.db\n"
		    "sudo profctl dump flight --since 03:10 --until 03:15 --pid 1520 -o night.db\n",
	.max_arguments = 1,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "output", 'o', OPTION_TEXT, &output, "FILE", "where to write" },
			{ "last", 0, OPTION_DURATION, &last_ns, "TIME",
			  "only the end, such as 30s" },
			{ 0 },
		},
	.run = run_dump,
};

// profctl why
#include "client/profctl/input.h"
#include "client/profctl/screen.h"
#include "client/report/report.h"

static struct report_options options = REPORT_OPTIONS_DEFAULT;
static bool json;

static int run_why(const struct invocation *invocation, struct error *err)
{
	const char *thread = invocation_argument(invocation, 1);
	if (thread && invocation->threads.count)
		return error_usage(err, "name the thread once: as THREAD, or with --thread");

	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection;
	AUTO(screen_deinit) struct screen screen = { 0 };
	screen_init(&screen, json);
	return input_open(invocation, invocation_argument(invocation, 0), &recording, &selection, err)
		       ?: why_write(recording, &selection, thread, &options, &screen.page, err)
		       ?: screen_print(&screen, err);
}

const struct command why_command = {
	.name = "why",
	.summary = "show what a thread waited for, and whom",
	.synopsis = "[FILE [THREAD]] [OPTIONS]",
	.description =
		"Divides a thread's wall time into running, runnable and blocked, and follows its\n"
		"wake-ups to what the other side was doing meanwhile. THREAD is a tid, or a name or\n"
		"glob that can stand for several threads. With a pid, or without THREAD, the main thread\n"
		"is meant.\n",
	.examples = "profctl why profile.db\n"
		    "profctl why profile.db 'worker-*'\n"
		    "profctl why profile.db 1520 --since 12s --until 18s --min 3ms\n",
	.max_arguments = 2,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "limit", 0, OPTION_COUNT, &options.limit, "N",
			  "waits to list and explain; 0 for all" },
			{ "json", 0, OPTION_FLAG, &json, NULL,
			  "print one JSON object, with every wait and cause" },
			{ 0 },
		},
	.run = run_why,
};

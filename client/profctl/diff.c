// profctl diff
#include "client/profctl/input.h"
#include "client/profctl/screen.h"
#include "client/report/report.h"

static struct report_options options = REPORT_OPTIONS_DEFAULT;
static bool json;

static int run_diff(const struct invocation *invocation, struct error *err)
{
	AUTO(recording_cleanup) struct recording *old = NULL;
	AUTO(recording_cleanup) struct recording *new = NULL;
	struct selection selections[2];
	AUTO(screen_deinit) struct screen screen = { 0 };
	screen_init(&screen, json);
	const char *const *names = invocation->arguments.items;
	int result = input_open(invocation, names[0], &old, &selections[0], err)
			     ?: input_open(invocation, names[1], &new, &selections[1], err);
	struct recording *recordings[] = { old, new };
	result = result ?: diff_write(recordings, selections, &options, &screen.page, err);
	return result ?: screen_print(&screen, err);
}

const struct command diff_command = {
	.name = "diff",
	.summary = "show what got slower or faster between two recordings",
	.synopsis = "OLD NEW [OPTIONS]",
	.description =
		"Compares the time in each function and each wait, per second of recording, and lists\n"
		"the changes that sampling noise cannot explain. The selection applies to both files.\n",
	.examples = "profctl diff before.db after.db\n"
		    "profctl diff before.db after.db --absolute --sort total\n",
	.min_arguments = 2,
	.max_arguments = 2,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "absolute", 0, OPTION_FLAG, &options.absolute, NULL,
			  "compare totals: for two runs that did the same work" },
			{ "sort", 0, OPTION_CHOICE, &options.order, "TIME",
			  "compare functions by self (the default) or total time",
			  report_order_names },
			{ "limit", 0, OPTION_COUNT, &options.limit, "N",
			  "rows in each table; 0 for all" },
			{ "json", 0, OPTION_FLAG, &json, NULL,
			  "print one JSON object, with what did not change too" },
			{ 0 },
		},
	.run = run_diff,
};

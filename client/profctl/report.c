// profctl report
#include "client/report/report.h"

#include "client/analysis/groups.h"
#include "client/profctl/input.h"
#include "client/profctl/screen.h"

static struct report_options options = REPORT_OPTIONS_DEFAULT;
static bool json;

static int run_report(const struct invocation *invocation, struct error *err)
{
	if (options.view == VIEW_OVERVIEW && (options.function || options.order == ORDER_TOTAL))
		options.view = VIEW_CPU;
	if (options.function && options.view > VIEW_WALL)
		return error_usage(err, "--function goes with the views cpu, offcpu and wall");
	if (options.function && options.by != REPORT_DEFAULT)
		return error_usage(err, "--function and --by do not go together");

	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection;
	AUTO(screen_deinit) struct screen screen = { 0 };
	screen_init(&screen, json);
	return input_open(invocation, invocation_argument(invocation, 0), &recording, &selection, err)
		       ?: report_write(recording, &selection, &options, &screen.page, err)
		       ?: screen_print(&screen, err);
}

const struct command report_command = {
	.name = "report",
	.summary = "show where the time in a recording went",
	.synopsis = "[FILE] [OPTIONS]",
	.description = "Shows an overview of FILE (default " DEFAULT_RECORDING "), or one view:\n"
		       "  cpu     functions by their own and their total CPU time\n"
		       "  offcpu  what threads were blocked on, and where\n"
		       "  wall    functions by running, runnable and blocked time together\n"
		       "  sched   runs, latencies, preemptions and waits, with percentiles\n"
		       "  io      block requests by device and process\n"
		       "  procs   the programs that ran\n",
	.examples = "profctl report\n"
		    "profctl report --view cpu --function parse_line\n"
		    "profctl report build.db --view procs --by command\n"
		    "profctl report --view sched --since 12s --until 18s --json\n",
	.max_arguments = 1,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "view", 0, OPTION_CHOICE, &options.view, "VIEW",
			  "cpu, offcpu, wall, sched, io or procs", report_view_names },
			{ "by", 0, OPTION_CHOICE, &options.by, "KEY",
			  "a row for each thread, process, command, cgroup or stack",
			  group_by_names },
			{ "function", 0, OPTION_TEXT, &options.function, "NAME",
			  "the callers, callees and source lines of one function" },
			{ "sort", 0, OPTION_CHOICE, &options.order, "TIME",
			  "order functions by self (the default) or total time",
			  report_order_names },
			{ "limit", 0, OPTION_COUNT, &options.limit, "N",
			  "rows in each table; 0 for all" },
			{ "json", 0, OPTION_FLAG, &json, NULL,
			  "print one JSON object, with every row" },
			{ 0 },
		},
	.run = run_report,
};

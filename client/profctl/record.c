#include "client/profctl/input.h"
#include "client/profctl/session.h"

static const char *output = DEFAULT_RECORDING;

static int run_record(const struct invocation *invocation, struct error *err)
{
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	struct session session = { .recording.path = output };
	int result = session_run(&session, invocation, &input, err);
	if (result < 0)
		return result;
	live_input_disconnect(input);
	return session_summarize(output, err) ?: live_input_exit_status(input);
}

const struct command record_command = {
	.name = "record",
	.summary = "record a command, some processes or the whole system, and summarise",
	.synopsis = "[OPTIONS] [-- COMMAND]",
	.description =
		"Records CPU samples, scheduling, block IO and the stacks on which threads wait, until\n"
		"COMMAND exits, --duration has passed or you press Ctrl-C. COMMAND and its descendants are\n"
		"recorded from its first instruction, and its exit status is profctl's. With -a, --pid or\n"
		"--cgroup, COMMAND only sets how long to record. An earlier FILE is kept as FILE.old.\n",
	.examples = "sudo profctl record -- make -j4\n"
		    "sudo profctl record --pid $(pidof redis-server) --duration 30s -o redis.db\n"
		    "sudo profctl record -a --flags samples -F 99 -- sleep 60\n",
	.takes = TAKES_CAPTURE | TAKES_COMMAND,
	.options =
		(const struct command_option[]){
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "where to write (default " DEFAULT_RECORDING ")" },
			{ 0 },
		},
	.run = run_record,
};

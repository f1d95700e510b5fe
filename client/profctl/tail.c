#include "client/model/stack_text.h"
#include "client/profctl/event_json.h"
#include "client/profctl/live_input.h"
#include "protocol/event_table.h"

#define USUAL_FLAGS                                                        \
	(B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS | \
	 (DEFAULT_FLAGS & ~PROFILERD_OFFCPU_EVENTS))

static bool json;

// An event waits here until the frames of its stack have names.
struct line {
	json_t *object;
	bool has_stack;
	uint32_t stack;
};

struct tail {
	uint32_t flags;
	json_t *details; // from the records that precede the next event
	ARRAY(struct line) lines;
	bool has_stacks, out_of_memory;
	text_buffer folded;
};

static void tail_deinit(struct tail *tail)
{
	for (size_t i = 0; i < tail->lines.count; i++)
		json_decref(tail->lines.items[i].object);
	json_decref(tail->details);
	free(tail->lines.items);
	free(tail->folded.items);
}

static bool precedes_an_event(uint32_t record)
{
	return record == PROFILERD_RECORD_TEAM_DETAIL || record == PROFILERD_RECORD_TEAM_EXIT ||
	       record == PROFILERD_RECORD_THREAD_DETAIL || record == PROFILERD_RECORD_THREAD_EXIT ||
	       record == PROFILERD_RECORD_IMAGE_DETAIL ||
	       record == PROFILERD_RECORD_SAMPLE_DETAIL || record == PROFILERD_RECORD_WAKER ||
	       record == PROFILERD_RECORD_IO_DETAIL;
}

// These only tell the reader what a later id means, or how far the stream has come.
static bool is_bookkeeping(const struct system_profiler_event_header *event)
{
	uint32_t record = event_record_type(event);
	return event->event == B_SYSTEM_PROFILER_WAIT_OBJECT_INFO ||
	       record == PROFILERD_RECORD_WAIT_OBJECT_DETAIL ||
	       record == PROFILERD_RECORD_PROGRESS || record == PROFILERD_RECORD_CPU_NUMBER ||
	       record == PROFILERD_RECORD_SUPPLIED_SWITCH;
}

static void take_event(void *context, const struct system_profiler_event_header *event,
		       const struct decoder *decoder)
{
	struct tail *tail = context;
	const struct event_description *description = event_describe(event);
	uint32_t record = event_record_type(event);
	if (!description || is_bookkeeping(event) ||
	    (description->flag && !(description->flag & tail->flags)))
		return;
	if (precedes_an_event(record)) {
		json_decref(tail->details);
		tail->details = event_json_add(json_object(), event, decoder);
		return;
	}
	AUTO(json_cleanup) json_t *details = TAKE_PTR(tail->details);
	if (decoder->launched_pid)
		return;

	struct line line = { json_pack("{ss sI si}", "event", description->name, "time",
				       (json_int_t)decoder->time, "cpu",
				       decoder_cpu(decoder, event)) };
	line.object = event_json_add(line.object, event, decoder);
	if (details)
		json_object_update_missing(line.object, details);
	if (event->event == B_SYSTEM_PROFILER_SAMPLES || record == PROFILERD_RECORD_BLOCKED_STACK) {
		line.has_stack = tail->has_stacks = true;
		line.stack = decoder->last_stack;
	}
	if (!line.object || ARRAY_PUSH(&tail->lines, line) < 0) {
		json_decref(line.object);
		tail->out_of_memory = true;
	}
}

static int print_lines(struct tail *tail, struct live *live, struct error *err)
{
	if (TAKE(tail->has_stacks, false))
		live_wait_for_names(live);
	const struct model *model = live_model(live);
	int result = tail->out_of_memory ? error_no_memory(err) : 0;
	for (size_t i = 0; i < tail->lines.count && result == 0; i++) {
		struct line *line = &tail->lines.items[i];
		if (line->has_stack && (stack_fold(model, line->stack, &tail->folded) < 0 ||
					!(line->object = json_put(line->object, "stack",
								  json_text(tail->folded.items)))))
			return error_no_memory(err);
		if (!json)
			event_json_print_text(line->object, model->info.start_time, stdout);
		AUTO(json_cleanup) json_t *object = TAKE_PTR(line->object);
		result = json ? json_print_line(TAKE_PTR(object), stdout, err) : 0;
	}
	if (result < 0)
		return result;
	tail->lines.count = 0;
	return fflush(stdout) == 0 ? 0 : error_errno(err, "cannot write the output");
}

static int run_tail(const struct invocation *invocation, struct error *err)
{
	AUTO(tail_deinit) struct tail tail = { .flags = invocation->flags ?: USUAL_FLAGS };
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = live_input_start(invocation, USUAL_FLAGS, &input, err);
	if (result < 0)
		return result;
	struct live *live = live_input_stream(input);
	live_set_tap(live, take_event, &tail);
	struct event_batch batch;
	while ((result = live_input_read(input, -1, &batch, err)) > 0) {
		if ((result = print_lines(&tail, live, err)) < 0)
			return result;
		if (live_has_outgrown(live) && (result = live_renew(live, &batch, err)) < 0)
			return result;
	}
	return result ?: live_input_exit_status(input);
}

const struct command tail_command = {
	.name = "tail",
	.summary = "print events as they happen",
	.synopsis = "[OPTIONS] [-- COMMAND]",
	.description =
		"Prints a line for each event: seconds since the start, CPU, event, and its fields with names\n"
		"beside the ids. Without --flags, that is teams, threads, samples, sched and io.\n",
	.examples = "sudo profctl tail --flags teams\n"
		    "sudo profctl tail --flags sched --pid 1520 --duration 1s --json\n",
	.takes = TAKES_CAPTURE | TAKES_COMMAND,
	.options =
		(const struct command_option[]){
			{ "json", 0, OPTION_FLAG, &json, NULL, "print one JSON object a line" },
			{ 0 },
		},
	.run = run_tail,
};

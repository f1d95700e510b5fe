#include <string.h>

#include "client/profctl/event_line.h"
#include "client/profctl/live_input.h"
#include "protocol/event_table.h"

#define USUAL_FLAGS                                                        \
	(B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS | \
	 (DEFAULT_FLAGS & ~PROFILERD_OFFCPU_EVENTS))

static bool json;

// A line that waits for the names of its frames.
struct open_line {
	size_t end; // in the text
	uint32_t stack;
};

struct tail {
	uint32_t flags;
	struct line_writer lines;
	ARRAY(struct open_line) open_lines;
	text_buffer detail; // a copy of the record that precedes the next event, or empty
	text_buffer folded;
};

static void tail_deinit(struct tail *tail)
{
	free(tail->lines.text.items);
	free(tail->open_lines.items);
	free(tail->detail.items);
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

static void keep_detail(struct tail *tail, const struct system_profiler_event_header *record)
{
	size_t size = sizeof(*record) + record->size;
	tail->lines.out_of_memory |= ARRAY_RESERVE(&tail->detail, size) < 0;
	if (!tail->lines.out_of_memory)
		memcpy(tail->detail.items, record, tail->detail.count = size);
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
		keep_detail(tail, event);
		return;
	}
	const void *detail = TAKE(tail->detail.count, 0) ? tail->detail.items : NULL;
	if (decoder->launched_pid)
		return;

	line_begin(&tail->lines, event, detail, decoder);
	struct open_line line = { tail->lines.text.count, decoder->last_stack };
	if (event->event == B_SYSTEM_PROFILER_SAMPLES || record == PROFILERD_RECORD_BLOCKED_STACK)
		tail->lines.out_of_memory |= ARRAY_PUSH(&tail->open_lines, line) < 0;
	else
		line_end(&tail->lines, NULL);
}

static void print_text(const text_buffer *text, size_t start, size_t end)
{
	if (start < end)
		fwrite(text->items + start, 1, end - start, stdout);
}

static int print_lines(struct tail *tail, struct live *live, struct error *err)
{
	if (tail->open_lines.count)
		live_wait_for_names(live);
	text_buffer *text = &tail->lines.text;
	size_t printed = 0, size = text->count;
	for (size_t i = 0; i < tail->open_lines.count; i++) {
		const struct open_line *line = &tail->open_lines.items[i];
		if (stack_fold(live_model(live), line->stack, &tail->folded) < 0)
			return error_no_memory(err);
		line_end(&tail->lines, tail->folded.items);
		if (tail->lines.out_of_memory)
			break;
		print_text(text, TAKE(printed, line->end), line->end);
		print_text(text, size, TAKE(text->count, size));
	}
	if (tail->lines.out_of_memory)
		return error_no_memory(err);
	print_text(text, printed, size);
	text->count = tail->open_lines.count = 0;
	return fflush(stdout) == 0 && !ferror(stdout) ? 0
						      : error_errno(err, "cannot write the output");
}

static int run_tail(const struct invocation *invocation, struct error *err)
{
	AUTO(tail_deinit) struct tail tail = { invocation->flags ?: USUAL_FLAGS, { json } };
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = live_input_start(invocation, USUAL_FLAGS, &input, err);
	if (result < 0)
		return result;
	// On a terminal too: each batch is flushed.
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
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

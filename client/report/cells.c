// Figures that several screens show, each as the cells of one row.
#include <string.h>

#include "client/report/view.h"
#include "client/text/terminal.h"

#define CALL_PATH_COLUMNS 90

const char *group_heading(enum group_by by)
{
	static const char *const headings[] = { "THREAD", "PROCESS", "COMMAND",
						"CGROUP", "STACK",   "THREAD" };
	return headings[by];
}

void cell_time(struct view *view, const char *heading, const char *key, int64_t time)
{
	page_number(view->page, heading, key, time, view_offset(view, time, NS_PER_MS).text);
}

void cell_group(struct view *view, const char *heading, enum group_by by, uint32_t group)
{
	struct group_identity who = group_identify(view->model, by, group);
	page_text(view->page, heading, NULL, phrase_group(view->model, by, group).text);
	page_text(view->page, NULL, "name", who.name);
	if (by == BY_THREAD || by == BY_PROCESS)
		page_id(view->page, NULL, "pid", who.pid);
	if (by == BY_THREAD)
		page_id(view->page, NULL, "tid", who.tid);
}

void cell_crowd(struct view *view, const struct crowd *crowd)
{
	const struct thread *thread = pass_actor_thread(&view->pass, crowd->actor);
	bool real = crowd->actor && !thread_is_stand_in(thread);
	page_text(view->page, NULL, "description", phrase_crowd(&view->pass, crowd).text);
	page_text(view->page, NULL, "name",
		  real ? pass_actor_name(&view->pass, crowd->actor) : NULL);
	page_id(view->page, NULL, "tid", real && crowd->size == 1 ? thread->tid : 0);
	page_id(view->page, NULL, "threads", real ? crowd->size : 0);
}

void cell_function(struct view *view, const char *heading, uint32_t function)
{
	const struct function *row = &view->model->functions.items[function];
	page_text(view->page, heading, NULL, phrase_marked_function(view->model, function).text);
	page_text(view->page, NULL, "function", row->name);
	page_text(view->page, NULL, "file", view->model->files.items[row->file].path);
}

void cell_wait_object(struct view *view, const char *heading, uint32_t wait_object)
{
	const struct wait_object *object = &view->model->wait_objects.items[wait_object];
	struct phrase wait = phrase_wait(view->model, wait_object);
	page_text(view->page, heading, NULL, phrase_cut(wait.text, WAIT_COLUMNS).text);
	page_text(view->page, NULL, "wait", wait.text);
	page_text(view->page, NULL, "kind", wait_kind_name(object->kind));
	page_text(view->page, NULL, "syscall", *object->syscall ? object->syscall : NULL);
	page_text(view->page, NULL, "object", *object->name ? object->name : NULL);
}

void cell_stack(struct view *view, uint32_t stack)
{
	if (view->page->out)
		return;
	AUTO(array_cleanup) text_buffer folded = { 0 };
	must(stack_fold(view->model, stack, &folded));
	page_text(view->page, NULL, "stack", stack ? folded.items : NULL);
	page_text(view->page, NULL, "call_path",
		  stack ? phrase_call_path(view->model, stack, CALL_PATH_COLUMNS).text : NULL);
}

void cell_wait_stack(struct view *view, uint32_t wait_object, uint32_t stack, size_t columns)
{
	const struct model *model = view->model;
	AUTO(array_cleanup) frame_list frames = { 0 };
	call_path_own(model, stack, &frames);
	const char *syscall = model->wait_objects.items[wait_object].syscall;
	if (frames.count > 1) {
		frame_list last_two = { frames.items + frames.count - 2, 2 };
		const char *leaf = frame_name(model, &last_two.items[1]);
		frames.count -=
			strcmp(leaf, syscall) == 0 ||
			terminal_width(phrase_frames(model, &last_two, SIZE_MAX).text) > columns;
	}
	size_t named = frames.count;
	while (named && !model->functions.items[frames.items[named - 1].function].named)
		named--;
	frames.count = named ?: frames.count;
	page_text(view->page, "IN", NULL, phrase_frames(model, &frames, columns).text);
	cell_stack(view, stack);
}

void cell_percentiles(struct view *view, const struct histogram *lengths, bool on_screen)
{
	static const struct {
		const char *heading, *key;
		double percent;
	} columns[] = { { "P50", "p50_ns", 50 },
			{ "P99", "p99_ns", 99 },
			{ "MAX", "max_ns", 100 } };
	for (size_t i = 0; i < ARRAY_SIZE(columns); i++) {
		const char *heading = on_screen ? columns[i].heading : NULL;
		int64_t length = columns[i].percent < 100
					 ? histogram_percentile(lengths, columns[i].percent)
					 : lengths->max;
		if (lengths->count)
			page_duration(view->page, heading, columns[i].key, length);
		else
			page_unknown(view->page, heading, columns[i].key);
	}
	page_id(view->page, NULL, "max_time", lengths->count ? lengths->max_time : 0);
}

void cell_distribution(struct view *view, const char *key, const struct histogram *lengths)
{
	if (view->page->out)
		return;
	page_object(view->page, key);
	page_count(view->page, NULL, "count", lengths->count);
	page_duration(view->page, NULL, "total_ns", lengths->total);
	cell_percentiles(view, lengths, false);
	page_end(view->page);
}

void cell_state_times(struct view *view, const struct time_figures *row)
{
	struct page *page = view->page;
	page_duration(page, NULL, "run_ns", row->state_ns[STATE_RUNNING]);
	page_duration(page, NULL, "runnable_ns", time_figures_runnable(row));
	page_duration(page, NULL, "blocked_ns", row->state_ns[STATE_BLOCKED]);
	page_duration(page, NULL, "uncertain_ns", row->uncertain_ns);
	page_count(page, NULL, "blocks", row->blocks);
	page_count(page, NULL, "preemptions", row->preemptions);
}

void cell_requests(struct view *view, const struct io_figures *row)
{
	struct page *page = view->page;
	page_count(page, NULL, "requests", row->latencies.count);
	page_count(page, "READS", "reads", row->requests[PROFILERD_IO_READ]);
	page_bytes(page, "READ", "read_bytes", row->read_bytes);
	page_count(page, "WRITES", "writes", row->requests[PROFILERD_IO_WRITE]);
	page_bytes(page, "WRITTEN", "written_bytes", row->written_bytes);
	page_count(page, "FLUSHES", "flushes", row->requests[PROFILERD_IO_FLUSH]);
	page_count(page, NULL, "discards", row->requests[PROFILERD_IO_DISCARD]);
	page_count(page, NULL, "failures", row->failures);
	page_duration(page, NULL, "total_ns", row->latencies.total);
	cell_percentiles(view, &row->latencies, true);
}

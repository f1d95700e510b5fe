#include "client/store/sql_scan.h"

bool sql_scan_has_thread(struct sql_scan *scan, uint32_t thread)
{
	if (!selection_limits_threads(&scan->selection))
		return true;
	uint8_t *verdict = ARRAY_AT(&scan->verdicts, thread);
	if (!*verdict)
		*verdict =
			1 + (thread && !thread_is_stand_in(&scan->model->threads.items[thread]) &&
			     selection_has_thread(&scan->selection, scan->model, thread));
	return *verdict - 1;
}

bool sql_scan_has_process(struct sql_scan *scan, int32_t pid)
{
	if (!selection_limits_threads(&scan->selection))
		return true;
	if (!scan->selected_pids.count) {
		must(id_map_set_number(&scan->selected_pids, UINT64_MAX, 1));
		for (uint32_t id = 1; id < scan->model->threads.count; id++)
			if (sql_scan_has_thread(scan, id))
				must(id_map_set_number(&scan->selected_pids,
						       (uint32_t)scan->model->threads.items[id].pid,
						       1));
	}
	return id_map_get_number(&scan->selected_pids, (uint32_t)pid);
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	struct sql_scan *scan = CONTAINER_OF(observer, struct sql_scan, observer);
	scan->source->interval(scan, interval);
}

int sql_scan_begin(struct sql_scan *scan, const int32_t *tid, struct error *err)
{
	const struct sql_source *source = scan->source;
	scan->ended = scan->selection.since > scan->selection.until;
	if (source->all || scan->ended)
		return 0;
	struct read_request request = {
		.since = scan->selection.since,
		.until = scan->selection.until,
		.events = source->event ? event_set_of(source->kind) : EVENTS_SCHEDULING,
		.tids = tid,
		.tid_count = tid != NULL,
	};
	if (source->interval) {
		scan->pass = pass_over(scan->model, &scan->selection);
		scan->observer = (struct observer){
			.states = STATE_BIT(STATE_BLOCKED) | STATE_BIT(STATE_WOKEN) |
				  STATE_BIT(STATE_PREEMPTED),
			.interval_ended = take_interval,
		};
		pass_add(&scan->pass, &scan->observer);
	}
	return recording_reader_open(scan->recording, &request, &scan->reader, err);
}

void sql_scan_deinit(struct sql_scan *scan)
{
	recording_reader_close(scan->reader);
	pass_deinit(&scan->pass);
	id_map_deinit(&scan->selected_pids);
	free(scan->verdicts.items);
	free(scan->cells.items);
	*scan = (struct sql_scan){ .ended = true };
}

int sql_scan_more(struct sql_scan *scan, struct error *err)
{
	const struct sql_source *source = scan->source;
	scan->ended = true;
	if (source->all)
		return source->all(scan, err);
	struct event_batch batch;
	int result = recording_read(scan->reader, &batch, err);
	if (result == 0 && source->interval)
		pass_finish(&scan->pass, scan->selection.until);
	if (result <= 0)
		return result;

	scan->ended = false;
	if (source->interval)
		pass_feed(&scan->pass, &batch);
	for (size_t i = 0; source->event && i < batch.count; i++)
		if (batch.events[i].kind == source->kind)
			source->event(scan, &batch.events[i]);
	return 0;
}

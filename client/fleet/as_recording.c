#include "client/fleet/as_recording.h"

#include "client/model/event_list.h"
#include "client/store/writer.h"

// Returns the time after them.
static int64_t add_events(struct event_list *list, const struct profile_entry *entry, int64_t time,
			  int64_t interval_ns)
{
	struct event state = { time, entry->actor, .kind = EVENT_THREAD_STATE,
			       .found.since = time };
	if (entry->state == STATE_BLOCKED) {
		state.state = B_THREAD_WAITING;
		state.found.stack = entry->stack;
		event_list_add(list, state);
		time += entry->time_ns;
		event_list_add(list, (struct event){ time, entry->actor, .kind = EVENT_THREAD_STATE,
						     .found.since = time });
		return time;
	}
	event_list_add(list, state);
	for (uint64_t left = entry->count, weight; left; left -= weight) {
		weight = MIN(left, UINT32_MAX);
		event_list_add(list,
			       (struct event){ time, entry->actor, .kind = EVENT_SAMPLE,
					       .sample = { entry->stack, (uint32_t)weight } });
		time += (int64_t)weight * interval_ns;
	}
	return time;
}

int fleet_profile_save(struct fleet_profile *fleet, const char *path, struct error *err)
{
	AUTO(event_list_deinit) struct event_list list = { 0 };
	struct capture_info *info = &fleet->model->info;
	info->end_time = info->start_time;
	ARRAY_FOREACH(&fleet->analyses.profile.entries, entry)
		info->end_time = add_events(&list, entry, info->end_time, info->interval_ns);
	if (list.out_of_memory)
		return error_no_memory(err);
	struct event_batch batch = event_list_batch(&list, info->end_time);
	AUTO(recording_writer_cleanup) struct recording_writer *writer = NULL;
	int result = recording_writer_create(path, NULL, &writer, err)
			     ?: recording_writer_begin(writer, fleet->model, NULL, err);
	result = result ?: recording_writer_add(writer, &batch, err);
	return result ?: recording_writer_finish(writer, err);
}

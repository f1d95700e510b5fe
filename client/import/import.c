#include "client/import/import.h"

#define BATCH_EVENTS 4096

void import_begin(struct import *import, struct capture_info info, struct error *err)
{
	info.flags |= B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS;
	info.online_cpus = info.cpus;
	info.exit_status = -1;
	model_set_info(import->model, info);
	import->err = err;
}

static void flush(struct import *import, int64_t time)
{
	struct event_batch batch = event_list_batch(&import->events, time);
	if (import->result == 0 && (import->events.out_of_memory || import->model->out_of_memory))
		import->result = error_no_memory(import->err);
	import->result = import->result ?: import->take(import, &batch, import->err);
	event_list_clear(&import->events);
}

void import_add(struct import *import, struct event event)
{
	event_list_add_copy(&import->events, event);
	if (import->events.events.count == BATCH_EVENTS)
		flush(import, event.time);
}

int import_end(struct import *import)
{
	flush(import, import->model->info.end_time);
	event_list_deinit(&import->events);
	return import->result;
}

#include "client/model/present.h"

#include "base/macros.h"

struct present_request {
	struct event begin;
	struct io_request io;
};

void present_deinit(struct present *present)
{
	id_map_free_all(&present->requests);
	free(present->threads.items);
	*present = (struct present){ 0 };
}

static void follow_request(struct present *present, const struct event *event)
{
	free(id_map_get(&present->requests, event->io->key));
	id_map_remove(&present->requests, event->io->key);
	if (event->kind == EVENT_IO_END)
		return;

	struct present_request *request = malloc(sizeof(*request));
	if (!request || id_map_set(&present->requests, event->io->key, request) < 0) {
		free(request);
		present->out_of_memory = true;
		return;
	}
	*request = (struct present_request){ *event, *event->io };
	request->begin.io = &request->io;
}

static inline void enter_state(struct present_thread *thread, const struct event *event,
			       uint8_t state, uint32_t wait_object)
{
	*thread = (struct present_thread){ event->time, wait_object, 0, event->cpu, state, true };
}

void present_follow(struct present *present, const struct model *model, const struct event *events,
		    size_t count)
{
	if (ARRAY_RESERVE(&present->threads, model->threads.count) < 0) {
		present->out_of_memory = true;
		return;
	}
	struct present_thread *threads = present->threads.items;
	for (size_t i = 0; i < count; i++) {
		const struct event *event = &events[i];
		struct present_thread *thread = &threads[event->thread];
		if (LIKELY(event->kind == EVENT_SWITCH)) {
			enter_state(&threads[event->switched.previous], event, event->state,
				    event->switched.wait_object);
			enter_state(thread, event, B_THREAD_RUNNING, 0);
		} else if (LIKELY(event->kind == EVENT_WAKEUP)) {
			enter_state(thread, event, B_THREAD_READY, 0);
		} else if (event->kind == EVENT_BLOCKED_STACK) {
			thread->stack = event->sample.stack;
		} else if (event->kind == EVENT_THREAD_STATE) {
			enter_state(thread, event, event->state, event->found.wait_object);
			thread->since = event->found.since;
			thread->stack = event->found.stack;
		} else if (event->kind == EVENT_THREAD_END) {
			thread->alive = false;
		} else if (event_set_of(event->kind) == EVENTS_IO) {
			follow_request(present, event);
		} else if (event->kind == EVENT_LOSS &&
			   model->losses.items[event->loss].flags &
				   B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS) {
			id_map_free_all(&present->requests); // Their ends may never come.
		}
	}
}

void present_restate(const struct present *present, int64_t time, uint32_t sets,
		     struct event_list *list)
{
	for (uint32_t id = 1; id < present->threads.capacity && sets & EVENTS_SCHEDULING; id++) {
		const struct present_thread *thread = &present->threads.items[id];
		if (!thread->alive)
			continue;
		event_list_add(list, (struct event){
					     .time = time,
					     .thread = id,
					     .cpu = thread->cpu,
					     .kind = EVENT_THREAD_STATE,
					     .state = thread->state,
					     .found = { MIN(thread->since, time),
							thread->wait_object, thread->stack },
				     });
	}
	if (!(sets & EVENTS_IO))
		return;
	ID_MAP_FOREACH(&present->requests, entry) {
		struct event begin = ((const struct present_request *)entry->pointer)->begin;
		begin.time = time;
		event_list_add_copy(list, begin);
	}
}

void present_end_threads(const struct present *present, int64_t time, struct event_list *list)
{
	for (uint32_t id = 1; id < present->threads.capacity; id++)
		if (present->threads.items[id].alive)
			event_list_add(list, (struct event){ time, id, .kind = EVENT_THREAD_END });
}

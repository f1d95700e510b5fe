#include "client/model/event_list.h"

#include "base/cleanup.h"

#define CHUNK_DETAILS 256

void event_list_deinit(struct event_list *list)
{
	for (size_t i = 0; i < list->chunks.count; i++)
		free(list->chunks.items[i]);
	free(list->chunks.items);
	free(list->events.items);
	*list = (struct event_list){ 0 };
}

void event_list_clear(struct event_list *list)
{
	list->events.count = list->detail_count = 0;
}

union event_detail *event_list_add_detail(struct event_list *list)
{
	size_t chunk = list->detail_count / CHUNK_DETAILS;
	if (chunk == list->chunks.count) {
		union event_detail *details = malloc(CHUNK_DETAILS * sizeof(*details));
		if (!details || ARRAY_PUSH(&list->chunks, details) < 0) {
			free(details);
			list->out_of_memory = true;
			return NULL;
		}
	}
	return &list->chunks.items[chunk][list->detail_count++ % CHUNK_DETAILS];
}

void event_list_add_copy(struct event_list *list, struct event event)
{
	if (event.kind >= EVENT_IO_BEGIN) {
		union event_detail *detail = event_list_add_detail(list);
		if (!detail)
			return;
		if (event.kind == EVENT_THREAD_SNAPSHOT) {
			detail->thread_snapshot = *event.thread_snapshot;
			event.thread_snapshot = &detail->thread_snapshot;
		} else if (event.kind == EVENT_TASK_SNAPSHOT) {
			detail->task_snapshot = *event.task.snapshot;
			event.task.snapshot = &detail->task_snapshot;
		} else {
			detail->io = *event.io;
			event.io = &detail->io;
		}
	}
	event_list_add(list, event);
}

// Moves a decoder to a new model, leaving behind whatever has ended.
#include "client/model/decoder.h"
#include "client/model/model_copy.h"

static void move_present(struct decoder *decoder, struct model_copy *copy, struct present *present)
{
	struct event_list *list = &decoder->events;
	event_list_clear(list);
	present_restate(present, decoder->time, EVENTS_ALL, list);
	for (size_t i = 0; i < list->events.count; i++) {
		struct event *event = &list->events.items[i];
		model_copy_event(copy, event, (struct io_request *)event->io);
	}
	present_deinit(present);
	present_follow(present, copy->to, list->events.items, list->events.count);
}

static void move_tasks(struct decoder *decoder, struct model_copy *copy)
{
	ID_MAP_FOREACH(&decoder->teams, entry) {
		struct live_team *team = entry->pointer;
		team->row = model_copy_row(copy, MODEL_TEAMS, team->row);
		code_map_move_space(&decoder->code, &team->space);
	}
	ID_MAP_FOREACH(&decoder->threads, entry) {
		struct live_thread *thread = entry->pointer;
		thread->row = model_copy_row(copy, MODEL_THREADS, thread->row);
		thread->object_key = 0;
		thread->blocked_stack = model_copy_row(copy, MODEL_STACKS, thread->blocked_stack);
		for (uint32_t *slot = thread->stack_slots;
		     slot < thread->stack_slots + PROFILERD_STACK_SLOTS; slot++)
			*slot = model_copy_row(copy, MODEL_STACKS, *slot);
	}
}

typedef ARRAY(uint64_t) key_list;

static void drop_all(struct id_map *map, const key_list *keys)
{
	for (size_t i = 0; i < keys->count; i++)
		decoder_drop(map, keys->items[i]);
}

static void move_objects(struct decoder *decoder)
{
	AUTO(array_cleanup) key_list stale = { 0 };
	ID_MAP_FOREACH(&decoder->objects, entry) {
		struct live_object *object = entry->pointer;
		object->row = 0;
		if (decoder->descriptions - object->described_at > REMEMBERED_OBJECTS)
			(void)ARRAY_PUSH(&stale, entry->id);
	}
	drop_all(&decoder->objects, &stale);
}

static void move_requests(struct decoder *decoder, struct model_copy *copy,
			  const struct present *present)
{
	ID_MAP_FOREACH(&decoder->devices, entry)
		entry->number = model_copy_row(copy, MODEL_DEVICES, (uint32_t)entry->number) ?: 1;
	AUTO(array_cleanup) key_list lost = { 0 };
	ID_MAP_FOREACH(&decoder->requests, entry) {
		struct live_request *request = entry->pointer;
		request->thread = model_copy_row(copy, MODEL_THREADS, request->thread);
		request->io.device = model_copy_row(copy, MODEL_DEVICES, request->io.device);
		if (!id_map_get(&present->requests, entry->id))
			(void)ARRAY_PUSH(&lost, entry->id);
	}
	drop_all(&decoder->requests, &lost);
}

void decoder_move(struct decoder *decoder, struct model *model, struct present *present)
{
	AUTO(model_copy_deinit)
	struct model_copy copy = {
		.from = decoder->model,
		.to = model,
		.drops_history = true,
	};
	model_copy_info(&copy);
	move_objects(decoder);
	code_map_move(&decoder->code, model);
	move_present(decoder, &copy, present);
	move_tasks(decoder, &copy);
	move_requests(decoder, &copy, present);

	struct preamble *preamble = &decoder->preamble;
	preamble->wait_stack = model_copy_row(&copy, MODEL_STACKS, preamble->wait_stack);
	preamble->team.cgroup = model_copy_row(&copy, MODEL_CGROUPS, preamble->team.cgroup);
	decoder->model = model;
}

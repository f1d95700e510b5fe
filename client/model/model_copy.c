#include "client/model/model_copy.h"

void model_copy_deinit(struct model_copy *copy)
{
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++)
		free(copy->ids[table].items);
}

static uint32_t copied(const struct model_copy *copy, enum model_table table, uint32_t id)
{
	return id < copy->ids[table].capacity ? copy->ids[table].items[id] : 0;
}

static uint32_t remember(struct model_copy *copy, enum model_table table, uint32_t id,
			 uint32_t new_id)
{
	if (ARRAY_RESERVE(&copy->ids[table], (size_t)id + 1) < 0) {
		copy->to->out_of_memory = true;
		return 0;
	}
	return copy->ids[table].items[id] = new_id;
}

static uint32_t kept_row(const struct model_copy *copy, enum model_table table, uint64_t serial)
{
	return copy->from_is_older ? model_find_serial(copy->to, table, serial) : 0;
}

static uint32_t copy_team(struct model_copy *copy, uint32_t id)
{
	struct team team = copy->from->teams.items[id];
	uint32_t known = model_find_serial(copy->to, MODEL_TEAMS, team.serial);
	if (known && copy->from_is_older)
		return known;
	// Links lead to lower ids, so that following them ends.
	const struct team *old = &copy->to->teams.items[known];
	team.parent = known ? old->parent : copied(copy, MODEL_TEAMS, team.parent);
	team.previous = known ? old->previous : copied(copy, MODEL_TEAMS, team.previous);
	team.cgroup = model_copy_row(copy, MODEL_CGROUPS, team.cgroup);
	return model_put_team(copy->to, team);
}

static uint32_t copy_thread(struct model_copy *copy, uint32_t id)
{
	struct thread thread = copy->from->threads.items[id];
	thread.team = model_copy_row(copy, MODEL_TEAMS, thread.team);
	return kept_row(copy, MODEL_THREADS, thread.serial) ?: model_put_thread(copy->to, thread);
}

static uint32_t copy_function(struct model_copy *copy, uint32_t id)
{
	struct function function = copy->from->functions.items[id];
	function.file = model_copy_row(copy, MODEL_FILES, function.file);
	return model_intern_function(copy->to, function);
}

// With `existing`, it names that row of `to`.
static uint32_t copy_location(struct model_copy *copy, uint32_t id, uint32_t existing)
{
	struct location location = copy->from->locations.items[id];
	AUTO_FREE struct frame *frames = calloc(location.frame_count, sizeof(*frames));
	if (!frames) {
		copy->to->out_of_memory = true;
		return 0;
	}
	for (size_t i = 0; i < location.frame_count; i++) {
		frames[i] = copy->from->frames.items[location.first_frame + i];
		frames[i].function = model_copy_row(copy, MODEL_FUNCTIONS, frames[i].function);
		frames[i].source = model_copy_row(copy, MODEL_SOURCES, frames[i].source);
	}
	if (existing) {
		model_name_location(copy->to, existing, location.address, frames,
				    location.frame_count);
		return existing;
	}
	return model_intern_location(copy->to, model_copy_row(copy, MODEL_FILES, location.file),
				     location.address, frames, location.frame_count);
}

static uint32_t copy_stack(struct model_copy *copy, uint32_t id)
{
	struct stack stack = copy->from->stacks.items[id];
	stack.caller = copied(copy, MODEL_STACKS, stack.caller);
	stack.location = model_copy_row(copy, MODEL_LOCATIONS, stack.location);
	return model_intern_stack(copy->to, stack);
}

// Returns a row of the same table that has to be copied before `id`, or 0.
static uint32_t prerequisite(const struct model_copy *copy, enum model_table table, uint32_t id)
{
	uint32_t links[2] = { 0 };
	if (table == MODEL_STACKS) {
		links[0] = copy->from->stacks.items[id].caller;
	} else if (table == MODEL_TEAMS) {
		links[0] = copy->drops_history ? 0 : copy->from->teams.items[id].previous;
		links[1] = copy->from->teams.items[id].parent;
	}
	for (size_t i = 0; i < 2; i++)
		if (links[i] && !copied(copy, table, links[i]))
			return links[i];
	return 0;
}

static uint32_t copy_one(struct model_copy *copy, enum model_table table, uint32_t id)
{
	const struct model *from = copy->from;
	switch (table) {
	case MODEL_TEAMS:
		return copy_team(copy, id);
	case MODEL_THREADS:
		return copy_thread(copy, id);
	case MODEL_FILES:
		return model_intern_file(copy->to, from->files.items[id]);
	case MODEL_FUNCTIONS:
		return copy_function(copy, id);
	case MODEL_LOCATIONS:
		return copy_location(copy, id, 0);
	case MODEL_STACKS:
		return copy_stack(copy, id);
	case MODEL_WAIT_OBJECTS:
		return model_intern_wait_object(copy->to, from->wait_objects.items[id]);
	case MODEL_LOSSES:
		return model_add_loss(copy->to, from->losses.items[id]);
	case MODEL_SOURCES:
		return model_intern_source(copy->to, from->sources.items[id]);
	case MODEL_CGROUPS:
		return model_intern_cgroup(copy->to, from->cgroups.items[id]);
	case MODEL_DEVICES:
		return model_intern_device(copy->to, from->devices.items[id]);
	default:
		return 0;
	}
}

uint32_t model_copy_row(struct model_copy *copy, enum model_table table, uint32_t id)
{
	uint32_t new_id = copied(copy, table, id);
	if (new_id || !id || !copy->from)
		return new_id;

	// Chains of callers and of parents are too long for recursion.
	AUTO(array_cleanup) ARRAY(uint32_t) waiting = { 0 };
	while (!copy->to->out_of_memory) {
		uint32_t first = prerequisite(copy, table, id);
		if (first) {
			copy->to->out_of_memory = ARRAY_PUSH(&waiting, id) < 0;
			id = first;
			continue;
		}
		new_id = remember(copy, table, id, copy_one(copy, table, id));
		if (!waiting.count)
			return new_id;
		id = waiting.items[--waiting.count];
	}
	return 0;
}

void model_copy_all_rows(struct model_copy *copy)
{
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++)
		for (uint32_t id = 1; id < model_row_count(copy->from, table); id++)
			model_copy_row(copy, table, id);
	copy->from = NULL;
}

void model_copy_change(struct model_copy *copy, struct model_change change)
{
	uint32_t existing = copied(copy, change.table, change.id);
	if (!existing)
		return;
	if (change.table == MODEL_LOCATIONS)
		copy_location(copy, change.id, existing);
	else if (change.table == MODEL_WAIT_OBJECTS)
		copy->to->wait_objects.items[existing].name = model_intern_string(
			copy->to, copy->from->wait_objects.items[change.id].name);
	else
		copy_one(copy, change.table, change.id);
}

void model_copy_info(struct model_copy *copy)
{
	model_set_info(copy->to, copy->from->info);
	copy->to->last_serial = copy->from->last_serial;
	for (size_t i = 1; i < copy->from->clocks.count; i++)
		model_add_clocks(copy->to, copy->from->clocks.items[i]);
}

static void translate(struct model_copy *copy, enum model_table table, uint32_t *id)
{
	*id = copied(copy, table, *id) ?: model_copy_row(copy, table, *id);
}

void model_copy_event(struct model_copy *copy, struct event *event, struct io_request *io)
{
	translate(copy, MODEL_THREADS, &event->thread);
	switch (event->kind) {
	case EVENT_THREAD_STATE:
		translate(copy, MODEL_WAIT_OBJECTS, &event->found.wait_object);
		translate(copy, MODEL_STACKS, &event->found.stack);
		break;
	case EVENT_EXEC:
		translate(copy, MODEL_TEAMS, &event->team);
		break;
	case EVENT_SWITCH:
		translate(copy, MODEL_THREADS, &event->switched.previous);
		translate(copy, MODEL_WAIT_OBJECTS, &event->switched.wait_object);
		break;
	case EVENT_WAKEUP:
		translate(copy, MODEL_THREADS, &event->wakeup.waker);
		translate(copy, MODEL_STACKS, &event->wakeup.stack);
		break;
	case EVENT_BLOCKED_STACK:
	case EVENT_SAMPLE:
		translate(copy, MODEL_STACKS, &event->sample.stack);
		break;
	case EVENT_LOSS:
		translate(copy, MODEL_LOSSES, &event->loss);
		break;
	case EVENT_IO_BEGIN:
	case EVENT_IO_END:
		*io = *event->io;
		event->io = io;
		translate(copy, MODEL_DEVICES, &io->device);
		break;
	case EVENT_TASK_SNAPSHOT:
		translate(copy, MODEL_TEAMS, &event->task.team);
		break;
	default:
		break;
	}
}

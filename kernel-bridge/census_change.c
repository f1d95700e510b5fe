#include "kernel-bridge/census_change.h"

#include <stdio.h>
#include <string.h>

#include "base/cleanup.h"

static char no_text[1];

void census_init(struct census_keeper *keeper, uint32_t cpu_count, struct team *kernel,
		 struct thread *idle, struct thread *stranger)
{
	*kernel = (struct team){ .slot = KERNEL_TEAM_SLOT,
				 .flags = PROFILERD_TASK_KERNEL,
				 .owner.is_private = true,
				 .name = "kernel",
				 .args = no_text,
				 .cgroup = no_text };
	TAILQ_INIT(&kernel->threads);
	*idle = (struct thread){ .slot = IDLE_THREAD_SLOT,
				 .team = kernel,
				 .state = B_THREAD_READY,
				 .priority = B_IDLE_PRIORITY };
	*stranger = (struct thread){ .slot = STRANGER_THREAD_SLOT,
				     .team = kernel,
				     .state = B_THREAD_READY,
				     .priority = B_NORMAL_PRIORITY };
	*keeper = (struct census_keeper){
		.census = { .cpu_count = cpu_count,
			    .kernel = kernel,
			    .idle = idle,
			    .stranger = stranger },
		.team_slots.next = KERNEL_TEAM_SLOT + 1,
		.thread_slots.next = STRANGER_THREAD_SLOT + 1,
	};
	TAILQ_INIT(&keeper->census.teams);
}

void census_deinit(struct census_keeper *keeper)
{
	census_clear_devices(keeper);
	free(keeper->census.devices.items);
	free(keeper->team_slots.free.items);
	free(keeper->thread_slots.free.items);
	id_map_deinit(&keeper->census.teams_by_id);
	if (keeper->census.kernel)
		free(keeper->census.kernel->images.room);
}

static int take_slot(struct slot_pool *pool, uint32_t *slot_ret)
{
	if (pool->free.count) {
		*slot_ret = pool->free.items[--pool->free.count];
		return 0;
	}
	if (ARRAY_RESERVE(&pool->free, (size_t)pool->next + 1) < 0)
		return -ENOMEM;
	*slot_ret = pool->next++;
	return 0;
}

static void give_slot(struct slot_pool *pool, uint32_t slot)
{
	pool->free.items[pool->free.count++] = slot;
}

int census_add_team(struct census_keeper *keeper, struct team *team, const struct team *creator)
{
	if (take_slot(&keeper->team_slots, &team->slot) < 0)
		return -ENOMEM;
	if (id_map_set(&keeper->census.teams_by_id, (uint32_t)team->id, team) < 0) {
		give_slot(&keeper->team_slots, team->slot);
		return -ENOMEM;
	}
	TAILQ_INIT(&team->threads);
	TAILQ_INSERT_TAIL(&keeper->census.teams, team, in_census);
	CENSUS_TELL(keeper, TEAM_ADDED, .team = team, .creator = creator);
	return 0;
}

void census_remove_team(struct census_keeper *keeper, struct team *team)
{
	if (!team->end_time)
		team->end_time = keeper->now;
	CENSUS_TELL(keeper, TEAM_REMOVED, .team = team);
	TAILQ_REMOVE(&keeper->census.teams, team, in_census);
	id_map_remove(&keeper->census.teams_by_id, (uint32_t)team->id);
	give_slot(&keeper->team_slots, team->slot);
}

void team_deinit(struct team *team)
{
	free(team->args);
	free(team->cgroup);
	free(team->cgroup_ids.items);
	free(team->images.room);
}

int census_add_thread(struct census_keeper *keeper, struct thread *thread, struct team *team)
{
	if (take_slot(&keeper->thread_slots, &thread->slot) < 0)
		return -ENOMEM;
	thread->team = team;
	TAILQ_INSERT_TAIL(&team->threads, thread, in_team);
	CENSUS_TELL(keeper, THREAD_ADDED, .cpu = thread->cpu, .team = team, .thread = thread);
	return 0;
}

void census_remove_thread(struct census_keeper *keeper, struct thread *thread)
{
	struct team *team = thread->team;
	if (!thread->end_time)
		thread->end_time = keeper->now;
	team->end_time = MAX(team->end_time, thread->end_time);
	CENSUS_TELL(keeper, THREAD_REMOVED, .team = team, .thread = thread);
	TAILQ_REMOVE(&team->threads, thread, in_team);
	give_slot(&keeper->thread_slots, thread->slot);
}

size_t team_image_index(const struct team *team, uint64_t address)
{
	size_t low = 0, high = team->images.count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (team->images.items[middle]->end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static int make_room_at_both_ends(struct image_list *list)
{
	if (list->items != list->room && list->items + list->count < list->room + list->capacity)
		return 0;
	size_t spare = list->count / 2 + 8;
	struct image **room = calloc(list->count + 2 * spare, sizeof(struct image *));
	if (!room)
		return -ENOMEM;
	if (list->count)
		memcpy(room + spare, list->items, list->count * sizeof(struct image *));
	free(list->room);
	*list = (struct image_list){ room + spare, list->count, room, list->count + 2 * spare };
	return 0;
}

static void move_images(struct image **first, size_t count, int step)
{
	memmove(first + step, first, count * sizeof(struct image *));
}

int census_add_image(struct census_keeper *keeper, struct team *team, struct image *image)
{
	struct image_list *list = &team->images;
	if (make_room_at_both_ends(list) < 0)
		return -ENOMEM;
	size_t index = team_image_index(team, image->start);
	if (index < list->count / 2)
		move_images(list->items--, index, -1);
	else
		move_images(list->items + index, list->count - index, 1);
	list->items[index] = image;
	list->count++;

	keeper->last_image_id = keeper->last_image_id % INT32_MAX + 1;
	image->id = keeper->last_image_id;
	CENSUS_TELL(keeper, IMAGE_ADDED, .team = team, .image = image);
	return 0;
}

void census_remove_image(struct census_keeper *keeper, struct team *team, size_t index)
{
	struct image_list *list = &team->images;
	CENSUS_TELL(keeper, IMAGE_REMOVED, .team = team, .image = list->items[index]);
	if (index < --list->count / 2)
		move_images(list->items++, index, 1);
	else
		move_images(list->items + index + 1, list->count - index, -1);
}

const struct device *census_add_device(struct census_keeper *keeper, const char *name)
{
	struct device *device = calloc(1, sizeof(*device));
	if (!device || ARRAY_PUSH(&keeper->census.devices, device) < 0) {
		free(device);
		return NULL;
	}
	device->id = (int32_t)keeper->census.devices.count;
	snprintf(device->name, sizeof(device->name), "%s", name);
	CENSUS_TELL(keeper, DEVICE_ADDED, .device = device);
	return device;
}

void census_clear_devices(struct census_keeper *keeper)
{
	while (keeper->census.devices.count)
		free(keeper->census.devices.items[--keeper->census.devices.count]);
}

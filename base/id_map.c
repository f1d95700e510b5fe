#include "base/id_map.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

void id_map_deinit(struct id_map *map)
{
	free(map->entries);
	*map = (struct id_map){ 0 };
}

void id_map_free_all(struct id_map *map)
{
	ID_MAP_FOREACH(map, entry)
		free(entry->pointer);
	id_map_deinit(map);
}

static int grow(struct id_map *map)
{
	struct id_map grown = { .capacity = map->capacity ? 2 * map->capacity : 16,
				.count = map->count };
	grown.entries = calloc(grown.capacity, sizeof(*grown.entries));
	if (!grown.entries)
		return -ENOMEM;
	for (size_t i = 0; i < map->capacity; i++)
		if (map->entries[i].number)
			*id_map_probe(&grown, map->entries[i].id) = map->entries[i];
	free(map->entries);
	*map = grown;
	return 0;
}

static int store(struct id_map *map, struct id_map_entry entry)
{
	assert(entry.number);
	if (2 * (map->count + 1) > map->capacity && grow(map) < 0)
		return -ENOMEM;
	struct id_map_entry *place = id_map_probe(map, entry.id);
	map->count += !place->number;
	*place = entry;
	return 0;
}

int id_map_set(struct id_map *map, uint64_t id, void *pointer)
{
	return store(map, (struct id_map_entry){ .id = id, .pointer = pointer });
}

int id_map_set_number(struct id_map *map, uint64_t id, uint64_t number)
{
	return store(map, (struct id_map_entry){ .id = id, .number = number });
}

void id_map_remove(struct id_map *map, uint64_t id)
{
	if (!id_map_get_number(map, id))
		return;
	size_t mask = map->capacity - 1;
	size_t hole = (size_t)(id_map_probe(map, id) - map->entries);

	// Shift later entries back, so that no search stops early at the hole.
	for (size_t at = (hole + 1) & mask; map->entries[at].number; at = (at + 1) & mask) {
		size_t home = id_mix(0, map->entries[at].id) & mask;
		if (((at - home) & mask) >= ((at - hole) & mask)) {
			map->entries[hole] = map->entries[at];
			hole = at;
		}
	}
	map->entries[hole] = (struct id_map_entry){ 0 };
	map->count--;
}

void id_map_remove_if(struct id_map *map, bool (*unwanted)(void *context, void *pointer),
		      void *context)
{
	// From an empty entry on, a removal only shifts entries that are still to come.
	size_t first = 0;
	while (first < map->capacity && map->entries[first].number)
		first++;
	for (size_t i = 0; i < map->capacity; i++) {
		struct id_map_entry *entry = &map->entries[(first + i) & (map->capacity - 1)];
		while (entry->number && unwanted(context, entry->pointer))
			id_map_remove(map, entry->id);
	}
}

struct id_map_entry *id_map_next(const struct id_map *map, struct id_map_entry *previous)
{
	for (size_t at = previous ? (size_t)(previous - map->entries) + 1 : 0; at < map->capacity;
	     at++)
		if (map->entries[at].number)
			return &map->entries[at];
	return NULL;
}

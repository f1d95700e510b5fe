// A hash map from 64-bit ids to pointers or integers, for the per-event path: open addressing,
// and no allocation per entry. A zeroed map is empty. A value of 0 or NULL means "absent".
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct id_map_entry {
	uint64_t id;
	union {
		void *pointer;
		uint64_t number;
	};
};

struct id_map {
	struct id_map_entry *entries;
	size_t capacity; // 0 or a power of two
	size_t count;
};

// The loop's body must not add or remove entries.
#define ID_MAP_FOREACH(map, entry)                                            \
	for (struct id_map_entry * (entry) = id_map_next(map, NULL); (entry); \
	     (entry) = id_map_next(map, entry))

void id_map_deinit(struct id_map *map); // Leaves it empty and usable.
void id_map_free_all(struct id_map *map); // The same, after free() on each pointer.

// Add or replace. Return 0 or -ENOMEM.
int id_map_set(struct id_map *map, uint64_t id, void *pointer);
int id_map_set_number(struct id_map *map, uint64_t id, uint64_t number);

void id_map_remove(struct id_map *map, uint64_t id);
// Asks `unwanted` once about each entry. It may free the value, but must leave the map alone.
void id_map_remove_if(struct id_map *map, bool (*unwanted)(void *context, void *pointer),
		      void *context);
struct id_map_entry *id_map_next(const struct id_map *map, struct id_map_entry *previous);

// Folds `value` into `hash`, to make one id from several numbers.
static inline uint64_t id_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
	return hash ^ hash >> 32;
}

// Returns the entry that holds `id`, or the empty one where it belongs. The map has capacity.
static inline struct id_map_entry *id_map_probe(const struct id_map *map, uint64_t id)
{
	size_t mask = map->capacity - 1;
	size_t at = id_mix(0, id) & mask;
	while (map->entries[at].id != id && map->entries[at].number)
		at = (at + 1) & mask;
	return &map->entries[at];
}

static inline void *id_map_get(const struct id_map *map, uint64_t id)
{
	return map->capacity ? id_map_probe(map, id)->pointer : NULL;
}

static inline uint64_t id_map_get_number(const struct id_map *map, uint64_t id)
{
	return map->capacity ? id_map_probe(map, id)->number : 0;
}

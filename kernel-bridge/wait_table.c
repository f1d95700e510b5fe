#include "kernel-bridge/wait_table.h"

#include <stdlib.h>
#include <string.h>

#define LEAST_ROOM_FOR_NEW_ENTRIES 4096
#define WAIT_KEY_UNKNOWN 1

void wait_table_clear(struct wait_table *table)
{
	id_map_free_all(&table->entries);
	table->sweep_at = 0;
}

struct wait_entry *wait_table_find(struct wait_table *table, uint64_t identity)
{
	struct wait_entry *entry = id_map_get(&table->entries, identity);
	if (entry)
		entry->used_lately = true;
	return entry;
}

static bool is_idle(void *context, void *pointer)
{
	struct wait_entry *entry = pointer;
	if (entry->holders || entry->used_lately) {
		entry->used_lately = false;
		return false;
	}
	free(entry);
	return true;
}

struct wait_entry *wait_table_add(struct wait_table *table, uint64_t identity,
				  const struct wait_object *object)
{
	if (table->entries.count >= table->sweep_at) {
		id_map_remove_if(&table->entries, is_idle, NULL);
		table->sweep_at = table->entries.count * 3 / 2 + LEAST_ROOM_FOR_NEW_ENTRIES;
	}

	size_t name_size = strlen(object->name) + 1;
	struct wait_entry *entry = malloc(sizeof(*entry) + name_size);
	if (!entry || id_map_set(&table->entries, identity, entry) < 0) {
		free(entry);
		return NULL;
	}
	*entry = (struct wait_entry){ .object = *object, .identity = identity };
	entry->object.key = ++table->last_key + WAIT_KEY_UNKNOWN;
	entry->object.name = memcpy(entry->name, object->name, name_size);
	return entry;
}

const struct wait_object unknown_wait_object = {
	.key = WAIT_KEY_UNKNOWN,
	.type = THREAD_BLOCK_TYPE_OTHER,
	.syscall = "",
	.name = "",
};

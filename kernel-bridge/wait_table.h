// Gives each thing that threads wait for one wait_object, with a small key. Objects that no thread
// holds are forgotten when the table is full, and get a new key if they return.
#pragma once

#include "kernel-bridge/census.h"

struct wait_entry {
	struct wait_object object;
	uint64_t identity;
	uint32_t holders;
	bool used_lately;
	char name[];
};

extern const struct wait_object unknown_wait_object;

// A zeroed table is empty.
struct wait_table {
	struct id_map entries; // by identity
	size_t sweep_at;
	uint64_t last_key;
};

void wait_table_clear(struct wait_table *table); // No entry is held any more.

// `identity` is the back end's hash of whatever tells objects apart.
struct wait_entry *wait_table_find(struct wait_table *table, uint64_t identity);
// Copies the name, but not the system call's. Returns NULL when out of memory.
struct wait_entry *wait_table_add(struct wait_table *table, uint64_t identity,
				  const struct wait_object *object);

// Makes *holder hold `entry`. Either can be NULL.
static inline void wait_entry_hold(struct wait_entry **holder, struct wait_entry *entry)
{
	if (*holder)
		(*holder)->holders--;
	if (entry)
		entry->holders++;
	*holder = entry;
}

// Tables of figures, with a row for each key.
//
// An analysis has nothing to show for part of its input, so when memory runs out here the program
// ends with a message, and no analysis returns errors of its own.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/id_map.h"
#include "base/macros.h"

_Noreturn void exit_out_of_memory(void);

// Takes the result of a call that fails only for lack of memory.
static inline void must(int result)
{
	if (UNLIKELY(result < 0))
		exit_out_of_memory();
}

// Gives the item at `index` of an ARRAY, which grows to hold it. New items are zeroed.
#define ARRAY_AT(array, index)                                  \
	({                                                      \
		size_t index_ = (index);                        \
		if (UNLIKELY(index_ >= (array)->count)) {       \
			must(ARRAY_RESERVE(array, index_ + 1)); \
			(array)->count = index_ + 1;            \
		}                                               \
		if (!(array)->items)                            \
			__builtin_unreachable();                \
		&(array)->items[index_];                        \
	})

// Appends `size` bytes to an ARRAY of bytes or characters.
#define ARRAY_APPEND(array, bytes, size)                                       \
	do {                                                                   \
		size_t size_ = (size);                                         \
		must(ARRAY_RESERVE(array, (array)->count + size_));            \
		if (size_)                                                     \
			memcpy((array)->items + (array)->count, bytes, size_); \
		(array)->count += size_;                                       \
	} while (0)

#define ARRAY_FOREACH(array, item)                                 \
	for (__typeof__(*(array)->items) *(item) = (array)->items; \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

// An ARRAY of rows that begin with `uint64_t key`. Zeroed, it is empty.
#define KEYED(type)                      \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
		struct id_map index;     \
	}

// Gives the row with this key; a new one is zeroed. It can move when the next is added.
#define KEYED_AT(table, wanted)                                                  \
	({                                                                       \
		uint64_t key_ = (wanted);                                        \
		size_t number_ = id_map_get_number(&(table)->index, key_);       \
		if (UNLIKELY(!number_)) {                                        \
			ARRAY_AT(table, (table)->count)->key = key_;             \
			number_ = (table)->count;                                \
			must(id_map_set_number(&(table)->index, key_, number_)); \
		}                                                                \
		&(table)->items[number_ - 1];                                    \
	})

// Gives the row with this key, or NULL.
#define KEYED_FIND(table, wanted)                                            \
	({                                                                   \
		size_t number_ = id_map_get_number(&(table)->index, wanted); \
		number_ ? &(table)->items[number_ - 1] : NULL;               \
	})

// Orders the rows by an int64_t member, largest first. No row can be looked up afterwards.
#define KEYED_SORT(table, member)                                            \
	(id_map_deinit(&(table)->index),                                     \
	 keyed_sort((table)->items, (table)->count, sizeof(*(table)->items), \
		    offsetof(__typeof__(*(table)->items), member)))

// Releases any KEYED table and leaves it empty. Also for AUTO(keyed_deinit).
void keyed_deinit(void *table);

void keyed_sort(void *rows, size_t count, size_t row_size, size_t member_offset);

static inline uint64_t key_pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static inline uint32_t key_high(uint64_t key)
{
	return (uint32_t)(key >> 32);
}

static inline uint32_t key_low(uint64_t key)
{
	return (uint32_t)key;
}

// For keys that must mean the same in two models.
static inline uint64_t id_mix_prefix(uint64_t hash, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		hash = id_mix(hash, (unsigned char)text[i]);
	return id_mix(hash, length);
}

static inline uint64_t id_mix_text(uint64_t hash, const char *text)
{
	return id_mix_prefix(hash, text, strlen(text));
}

// The plainest table: how often, and how much in all.
struct tally_row {
	uint64_t key;
	uint64_t count;
	int64_t total;
};

typedef KEYED(struct tally_row) tally;

static inline void tally_add(tally *table, uint64_t key, int64_t amount)
{
	struct tally_row *row = KEYED_AT(table, key);
	row->count++;
	row->total += amount;
}

// Finds the key that has more than half of the weight, if one does, without a table.
struct vote {
	uint64_t leader;
	int64_t lead;
};

static inline void vote_cast(struct vote *vote, uint64_t key, int64_t weight)
{
	vote->lead += key == vote->leader ? weight : -weight;
	if (vote->lead < 0)
		*vote = (struct vote){ key, -vote->lead };
}

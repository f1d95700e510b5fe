// Growable arrays that report a failed allocation.
#pragma once

#include <stddef.h>

// Declares an array: `ARRAY(struct frame) frames = { 0 };`. Its owner frees `items`.
#define ARRAY(type)                      \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

// Makes room for `wanted` items in all. New room is zeroed. Gives 0 or -ENOMEM.
#define ARRAY_RESERVE(array, wanted)                                                             \
	((wanted) <= (array)->capacity ? 0                                                       \
				       : array_grow(&(array)->items, &(array)->capacity, wanted, \
						    sizeof(*(array)->items)))

// Appends a value. Gives 0 or -ENOMEM.
#define ARRAY_PUSH(array, ...)                                            \
	({                                                                \
		int pushed_ = ARRAY_RESERVE(array, (array)->count + 1);   \
		if (pushed_ == 0)                                         \
			(array)->items[(array)->count++] = (__VA_ARGS__); \
		pushed_;                                                  \
	})

// For AUTO(array_cleanup).
void array_cleanup(void *array);

int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

#include "base/array.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

void array_cleanup(void *array)
{
	void *items;
	memcpy(&items, array, sizeof(items));
	free(items);
}

int array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown_capacity = MAX(MAX(wanted, *capacity + *capacity / 2), 4);
	size_t grown_size;
	if (__builtin_mul_overflow(grown_capacity, item_size, &grown_size))
		return -ENOMEM;

	void *old;
	memcpy(&old, items, sizeof(old));
	char *grown = realloc(old, grown_size);
	if (!grown)
		return -ENOMEM;
	memset(grown + *capacity * item_size, 0, grown_size - *capacity * item_size);
	memcpy(items, &grown, sizeof(grown));
	*capacity = grown_capacity;
	return 0;
}

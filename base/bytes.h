// Bytes read from a file that someone else controls.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A NUL follows the last byte, so that a string at any offset ends. Zeroed, it is empty.
struct bytes {
	uint8_t *data;
	size_t size;
};

// Returns zeros, or empty bytes when out of memory.
struct bytes bytes_allocate(size_t size);
void bytes_free(struct bytes *bytes); // Also for AUTO().

// Gives "" for an offset outside.
const char *bytes_string(const struct bytes *bytes, uint64_t offset);

// Returns how many bytes it read: fewer than `size` at the file's end or after an error.
size_t bytes_read_at(int fd, void *out, size_t size, uint64_t offset);

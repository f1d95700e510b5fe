#include "base/bytes.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct bytes bytes_allocate(size_t size)
{
	uint8_t *data = size < SIZE_MAX ? calloc(size + 1, 1) : NULL;
	return (struct bytes){ .data = data, .size = data ? size : 0 };
}

void bytes_free(struct bytes *bytes)
{
	free(bytes->data);
	*bytes = (struct bytes){ 0 };
}

const char *bytes_string(const struct bytes *bytes, uint64_t offset)
{
	return offset < bytes->size ? (const char *)bytes->data + offset : "";
}

size_t bytes_read_at(int fd, void *out, size_t size, uint64_t offset)
{
	size_t done = 0;
	while (done < size) {
		ssize_t count = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
		if (count < 0 && errno == EINTR)
			continue;
		if (count <= 0)
			break;
		done += (size_t)count;
	}
	return done;
}

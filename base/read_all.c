#include "base/read_all.h"

#include "base/array.h"
#include "base/cleanup.h"
#include "base/macros.h"

#define READ_SIZE (16 * KIB)

ssize_t read_all(int fd, char **text_ret)
{
	AUTO(array_cleanup) ARRAY(char) text = { 0 };
	for (;;) {
		if (ARRAY_RESERVE(&text, text.count + READ_SIZE + 1) < 0)
			return -ENOMEM;
		ssize_t size = read(fd, text.items + text.count, READ_SIZE);
		if (size == 0)
			break;
		if (size > 0)
			text.count += (size_t)size;
		else if (errno != EINTR && errno != EAGAIN) // a BPF iterator's way to take a breath
			return -errno;
	}
	*text_ret = TAKE_PTR(text.items);
	return (ssize_t)text.count;
}

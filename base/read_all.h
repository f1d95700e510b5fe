// Reads a blocking descriptor to its end, as files in /proc must be read: they give no size.
#pragma once

#include <sys/types.h>

// Returns the size, or a negative errno. The caller frees *text_ret, which ends in an added NUL.
ssize_t read_all(int fd, char **text_ret);

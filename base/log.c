#include "base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

const char *log_program = "profilerd";

void log_line(const char *format, ...)
{
	char raw[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);

	char line[2048];
	size_t length = (size_t)snprintf(line, sizeof(line), "%s: ", log_program);
	length +=
		text_clean(line + length, sizeof(line) - length, raw, strlen(raw), TEXT_PRINTABLE);
	line[length++] = '\n';

	struct pollfd log = { .fd = STDERR_FILENO, .events = POLLOUT };
	if (poll(&log, 1, 0) == 1 && log.revents == POLLOUT)
		(void)!write(STDERR_FILENO, line, length);
}

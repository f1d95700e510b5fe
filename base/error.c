#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *err, int errnum, const char *format, ...)
{
	struct error fresh;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(fresh.message, sizeof(fresh.message), format, arguments);
	va_end(arguments);

	size_t length = strlen(fresh.message);
	if (errnum)
		snprintf(fresh.message + length, sizeof(fresh.message) - length, ": %s",
			 strerror(errnum));
	*err = fresh;
}

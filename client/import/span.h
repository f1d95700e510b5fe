// A piece of text that need not end in a NUL.
#pragma once

#include <stdbool.h>
#include <string.h>

struct span {
	const char *start, *end;
};

static inline size_t length_of(struct span span)
{
	return (size_t)(span.end - span.start);
}

static inline bool is_blank(char character)
{
	return character == ' ' || character == '\t';
}

static inline struct span trimmed(struct span span)
{
	while (span.start < span.end && is_blank(*span.start))
		span.start++;
	while (span.start < span.end && is_blank(span.end[-1]))
		span.end--;
	return span;
}

// Takes the text up to `separator`, or all of it, off the front.
static inline struct span take_until(struct span *rest, char separator)
{
	const char *found = memchr(rest->start, separator, length_of(*rest));
	struct span taken = { rest->start, found ?: rest->end };
	rest->start = found ? found + 1 : rest->end;
	return taken;
}

// Strings: putting them together, and making those of processes and files safe to pass on.
#pragma once

#include <stddef.h>

#include "base/macros.h"

// Returns a string for the caller to free, or NULL when out of memory.
char *text_format(const char *format, ...) PRINTF_LIKE(1);

// Adds to the string in `buffer` as much as fits.
void text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);

const char *path_short_name(const char *path); // what follows the last slash

enum text_rule {
	// Valid UTF-8: each invalid byte becomes U+FFFD.
	TEXT_UTF8,
	// Also one harmless line on a terminal: controls become \x1b or \u202e, spelled out.
	TEXT_PRINTABLE,
};

// The room that text_clean() needs for any input of `length` bytes.
#define TEXT_CLEAN_SIZE(length) (4 * (length) + 1)

// Copies as many whole characters as fit, and a NUL. Returns the length of the copy.
size_t text_clean(char *out, size_t out_size, const char *text, size_t length, enum text_rule rule);

// Returns a clean copy of a string for the caller to free, or NULL when out of memory.
char *text_clean_copy(const char *text, enum text_rule rule);

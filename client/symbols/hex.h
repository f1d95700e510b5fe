// Hexadecimal numbers in lists of millions of lines, where strtoull() would take most of the time.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Reads up to 16 digits, after an optional "0x". Returns what follows them, or NULL if there is
// none.
static inline const char *hex_parse(const char *text, const char *end, uint64_t *value_ret)
{
	if (end - text > 2 && text[0] == '0' && (text[1] | 0x20) == 'x')
		text += 2;
	const char *first = text;
	uint64_t value = 0;
	for (; text < end && text - first < 16; text++) {
		unsigned digit = (unsigned)*text - '0', letter = ((unsigned)*text | 0x20) - 'a';
		if (digit > 9 && letter > 5)
			break;
		value = value << 4 | (digit <= 9 ? digit : letter + 10);
	}
	*value_ret = value;
	return text > first ? text : NULL;
}

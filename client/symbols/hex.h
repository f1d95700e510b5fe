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

// Reads pairs of digits, as in a build id. Returns how many bytes it stored.
static inline size_t hex_parse_bytes(const char *digits, uint8_t *bytes, size_t room)
{
	size_t size = 0;
	for (uint64_t byte;
	     size < room && digits[0] && hex_parse(digits, digits + 2, &byte) == digits + 2;
	     digits += 2)
		bytes[size++] = (uint8_t)byte;
	return size;
}

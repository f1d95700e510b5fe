#include "base/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *text_format(const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return length < 0 ? NULL : text;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
	size_t length = strlen(buffer);
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(buffer + length, size - length, format, arguments);
	va_end(arguments);
}

const char *path_short_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

// Returns the character's length in bytes, or 0 if it is not valid UTF-8.
static size_t decode_utf8(const uint8_t *text, size_t available, uint32_t *code_ret)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	*code_ret = text[0];
	if (text[0] < 0x80)
		return 1;

	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	if (text[0] < 0xc0 || text[0] > 0xf4 || length > available)
		return 0;
	uint32_t code = text[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	*code_ret = code;
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

// Includes the line separators, and the marks that reorder what a terminal shows.
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

size_t text_clean(char *out, size_t out_size, const char *text, size_t length, enum text_rule rule)
{
	size_t written = 0;
	for (size_t at = 0; at < length;) {
		uint32_t code;
		size_t taken = decode_utf8((const uint8_t *)text + at, length - at, &code);
		const char *piece = text + at;
		size_t piece_size = taken;
		char escape[12];
		if (!taken) {
			piece = "\xef\xbf\xbd";
			piece_size = 3;
			taken = 1;
		} else if (rule == TEXT_PRINTABLE && is_control(code)) {
			piece = escape;
			piece_size = (size_t)snprintf(escape, sizeof(escape),
						      code < 0x100 ? "\\x%02x" : "\\u%04x", code);
		}
		if (written + piece_size >= out_size)
			break;
		for (size_t i = 0; i < piece_size; i++)
			out[written++] = piece[i];
		at += taken;
	}
	out[written] = '\0';
	return written;
}

char *text_clean_copy(const char *text, enum text_rule rule)
{
	size_t length = strlen(text);
	char *roomy = malloc(TEXT_CLEAN_SIZE(length));
	if (!roomy)
		return NULL;
	text_clean(roomy, TEXT_CLEAN_SIZE(length), text, length, rule);
	char *copy = strdup(roomy);
	free(roomy);
	return copy;
}

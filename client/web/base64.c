#include "client/web/base64.h"

#include <stdint.h>

void base64_print(const void *bytes, size_t size, FILE *out)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	const uint8_t *in = bytes;
	char text[4096];
	size_t used = 0;
	for (size_t i = 0; i < size; i += 3) {
		size_t left = size - i;
		uint32_t group = (uint32_t)in[i] << 16 | (left > 1 ? in[i + 1] << 8 : 0) |
				 (left > 2 ? in[i + 2] : 0);
		for (size_t digit = 0; digit < 4; digit++)
			text[used++] = (char)(digit <= left ? digits[group >> (18 - 6 * digit) & 63]
							    : '=');
		if (used == sizeof(text) || left <= 3) {
			fwrite(text, 1, used, out);
			used = 0;
		}
	}
}

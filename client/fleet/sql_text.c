#include "client/fleet/sql_text.h"

#include <stdarg.h>

#include "client/analysis/keyed.h"

void sql_add(text_buffer *sql, const char *format, ...)
{
	va_list arguments, again;
	va_start(arguments, format);
	va_copy(again, arguments);
	size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
	must(ARRAY_RESERVE(sql, sql->count + length + 1));
	vsnprintf(sql->items + sql->count, length + 1, format, again);
	sql->count += length;
	va_end(again);
	va_end(arguments);
}

static void add_character(text_buffer *sql, char character)
{
	bool is_plain = character >= ' ' && character <= '~' && !strchr("'\\", character);
	sql_add(sql, is_plain ? "%c" : "\\x%02X", (unsigned char)character);
}

void sql_add_string(text_buffer *sql, const char *text)
{
	sql_add(sql, "'");
	for (; *text; text++)
		add_character(sql, *text);
	sql_add(sql, "'");
}

void sql_add_glob(text_buffer *sql, const char *glob)
{
	sql_add(sql, "'");
	for (; *glob; glob++) {
		if (*glob == '*' || *glob == '?') {
			add_character(sql, *glob == '*' ? '%' : '_');
			continue;
		}
		glob += *glob == '\\' && glob[1];
		if (strchr("%_\\", *glob))
			add_character(sql, '\\');
		add_character(sql, *glob);
	}
	sql_add(sql, "'");
}

bool sql_is_plain_name(const char *name)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
	return *name && !name[strspn(name, plain)];
}

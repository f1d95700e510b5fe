#include "client/text/terminal.h"

#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "base/text.h"

static void print_clean(FILE *out, const char *format, va_list arguments)
{
	AUTO_FREE char *raw = NULL;
	if (vasprintf(&raw, format, arguments) < 0) {
		raw = NULL;
		return;
	}
	AUTO_FREE char *clean = text_clean_copy(raw, TEXT_PRINTABLE);
	fputs(clean ? clean : "?", out);
}

void terminal_print(FILE *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_clean(out, format, arguments);
	va_end(arguments);
}

void terminal_line(FILE *out, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_clean(out, format, arguments);
	va_end(arguments);
	fputc('\n', out);
}

void terminal_shell_word(FILE *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+.,/:@%";
	if (*word && !word[strspn(word, plain)]) {
		fputs(word, out);
		return;
	}
	AUTO_FREE char *clean = text_clean_copy(word, TEXT_PRINTABLE);
	fputc('\'', out);
	for (const char *next = clean ? clean : ""; *next; next++) {
		if (*next == '\'')
			fputs("'\\''", out);
		else
			fputc(*next, out);
	}
	fputc('\'', out);
}

// Our text is UTF-8 whatever the user's locale is.
static locale_t utf8_locale;

static void load_utf8_locale(void)
{
	utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

// Returns the columns of the character at `text`, which is not ASCII.
static size_t measure_character(const char *text, size_t *size_ret)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_utf8_locale);

	size_t size = 1;
	while ((text[size] & 0xc0) == 0x80)
		size++;
	*size_ret = size;

	locale_t previous = uselocale(utf8_locale);
	wchar_t character;
	int width =
		mbrtowc(&character, text, size, &(mbstate_t){ 0 }) == size ? wcwidth(character) : 1;
	uselocale(previous);
	return width < 0 ? 1 : (size_t)width;
}

// Returns how many bytes fit in `limit` columns, and gives the columns that they take.
static size_t measure(const char *text, size_t limit, size_t *width_ret)
{
	size_t at = 0;
	*width_ret = 0;
	while (text[at]) {
		size_t size = 1;
		size_t width = text[at] & 0x80 ? measure_character(text + at, &size) : 1;
		if (*width_ret + width > limit)
			break;
		*width_ret += width;
		at += size;
	}
	return at;
}

size_t terminal_width(const char *text)
{
	size_t width;
	measure(text, SIZE_MAX, &width);
	return width;
}

size_t terminal_fit(const char *text, size_t columns)
{
	size_t width;
	return measure(text, columns, &width);
}

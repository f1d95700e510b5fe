#include "base/text.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

#define REPLACED "\xef\xbf\xbd"

static void assert_cleans(const char *text, enum text_rule rule, const char *expected)
{
	AUTO_FREE char *clean = text_clean_copy(text, rule);
	assert_string_equal(clean, expected);
}

static void valid_text_is_kept(void **state)
{
	assert_cleans("aé語😀;\n", TEXT_UTF8, "aé語😀;\n");
	assert_cleans("aé語😀;", TEXT_PRINTABLE, "aé語😀;");
}

static void each_invalid_byte_is_replaced(void **state)
{
	assert_cleans("a\xff", TEXT_UTF8, "a" REPLACED);
	assert_cleans("cut \xe8\xaa", TEXT_UTF8, "cut " REPLACED REPLACED);
	assert_cleans("overlong \xc0\xaf", TEXT_UTF8, "overlong " REPLACED REPLACED);
	assert_cleans("surrogate \xed\xa0\x80", TEXT_UTF8, "surrogate " REPLACED REPLACED REPLACED);
	assert_cleans("\xf4\x90\x80\x80", TEXT_UTF8, REPLACED REPLACED REPLACED REPLACED);
}

static void controls_are_spelled_out_for_a_terminal(void **state)
{
	assert_cleans("\x1b[2J\n\x7f\xc2\x9b", TEXT_PRINTABLE, "\\x1b[2J\\x0a\\x7f\\x9b");
	const char right_to_left[] = { '\xe2', '\x80', '\xae', 0 };
	assert_cleans(right_to_left, TEXT_PRINTABLE, "\\u202e");
}

static void a_small_buffer_gets_whole_characters(void **state)
{
	char out[6];
	assert_int_equal(text_clean(out, sizeof(out), "語語", 6, TEXT_UTF8), 3);
	assert_string_equal(out, "語");
}

static void random_bytes_become_text_that_libc_accepts(void **state)
{
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	struct random random = random_seeded();
	for (int round = 0; round < 20000; round++) {
		char text[12], clean[TEXT_CLEAN_SIZE(sizeof(text))], roomy[2 * sizeof(clean)];
		for (size_t i = 0; i < sizeof(text); i++)
			text[i] = (char)random_next(&random);
		text_clean(clean, sizeof(clean), text, sizeof(text), TEXT_PRINTABLE);
		text_clean(roomy, sizeof(roomy), text, sizeof(text), TEXT_PRINTABLE);
		assert_string_equal(clean, roomy);

		wchar_t wide[sizeof(clean)];
		size_t count = mbstowcs(wide, clean, sizeof(clean));
		assert_in_range(count, 3, sizeof(clean) - 1);
		for (size_t i = 0; i < count; i++)
			assert_true(wide[i] >= 0xa0 || (wide[i] >= ' ' && wide[i] <= '~'));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(valid_text_is_kept),
		cmocka_unit_test(each_invalid_byte_is_replaced),
		cmocka_unit_test(controls_are_spelled_out_for_a_terminal),
		cmocka_unit_test(a_small_buffer_gets_whole_characters),
		cmocka_unit_test(random_bytes_become_text_that_libc_accepts),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

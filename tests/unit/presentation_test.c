#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "client/text/rows.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

static char output[1024];

static FILE *open_output(void)
{
	return fmemopen(output, sizeof(output), "w");
}

static void assert_output(FILE *out, const char *expected)
{
	fclose(out);
	assert_string_equal(output, expected);
}

static void numbers_carry_their_units(void **state)
{
	assert_string_equal(DURATION(850), "850 ns");
	assert_string_equal(DURATION(999600), "1.0 ms");
	assert_string_equal(DURATION(14200000), "14 ms");
	assert_string_equal(DURATION(12340000000), "12.3 s");
	assert_string_equal(BYTES(4100000), "4.1 MB");
	assert_string_equal(COUNT(1234567), "1,234,567");
	assert_string_equal(units_offset(7012900000, 1000000).text, "7.012s");
}

static void only_none_and_all_round_to_0_and_100_percent(void **state)
{
	assert_string_equal(PERCENT(0, 0), "0%");
	assert_string_equal(PERCENT(1, 1000), "<1%");
	assert_string_equal(PERCENT_FINE(99999, 100000), ">99.9%");
	assert_string_equal(PERCENT(7, 7), "100%");
}

static void columns_line_up_by_display_width(void **state)
{
	struct table table = { .max_width = 19 };
	table_columns(&table, "<NAME|>N");
	const char *cells[] = { "日本", "1", "\x1b[2J", "2", "日本語日本語日本語日本語", "3" };
	for (size_t i = 0; i < ARRAY_SIZE(cells); i++)
		table_text(&table, cells[i]);
	FILE *out = open_output();
	assert_int_equal(table_print(&table, out, &(struct error){ 0 }), 0);
	table_deinit(&table);
	assert_output(out, "NAME              N\n"
			   "日本              1\n"
			   "\\x1b[2J           2\n"
			   "日本語日本語日…   3\n");
}

static void assert_hostile_row(enum rows_format format, const char *expected)
{
	struct error err;
	struct rows rows = { open_output(), format, (const char *[]){ "a", "b", "c" }, 3 };
	struct value values[] = { TEXT_VALUE("=f(\"\xff\n\")"), INTEGER_VALUE(-1), NULL_VALUE };
	assert_int_equal(rows_add(&rows, values, &err), 0);
	assert_int_equal(rows_finish(&rows, &err), 0);
	rows_deinit(&rows);
	assert_output(rows.out, expected);
}

static void hostile_text_stays_text_in_csv(void **state)
{
	assert_hostile_row(ROWS_CSV, "a,b,c\n\"'=f(\"\"\xef\xbf\xbd\\x0a\"\")\",-1,\n");
}

static void hostile_text_stays_text_in_json(void **state)
{
	assert_hostile_row(ROWS_JSON,
			   "[{\"a\": \"=f(\\\"\\uFFFD\\n\\\")\", \"b\": -1, \"c\": null}]\n");
}

static void a_word_to_paste_is_quoted_for_the_shell(void **state)
{
	FILE *out = open_output();
	terminal_shell_word(out, "it's $(here).db");
	assert_output(out, "'it'\\''s $(here).db'");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_carry_their_units),
		cmocka_unit_test(only_none_and_all_round_to_0_and_100_percent),
		cmocka_unit_test(columns_line_up_by_display_width),
		cmocka_unit_test(hostile_text_stays_text_in_csv),
		cmocka_unit_test(hostile_text_stays_text_in_json),
		cmocka_unit_test(a_word_to_paste_is_quoted_for_the_shell),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/cursor.h"

#include "tests/unit/unit.h"

#define CURSOR(literal) cursor_over(literal, sizeof(literal) - 1)

static void integers_are_little_endian_and_keep_their_sign(void **state)
{
	struct cursor cursor = CURSOR("\x01\x02\xfe\xff\xff\xff\0\0\0\0\0\0\0\x80");
	assert_int_equal(cursor_uint(&cursor, 2), 0x0201);
	assert_int_equal(cursor_int(&cursor, 4), -2);
	assert_int_equal(cursor_int(&cursor, 8), INT64_MIN);
	assert_false(cursor.failed);
}

static void a_read_past_the_end_fails_for_good(void **state)
{
	struct cursor cursor = CURSOR("\x01\x02\x03");
	assert_int_equal(cursor_uint(&cursor, 4), 0);
	assert_null(cursor_take(&cursor, 1));
	assert_true(cursor.failed);
}

static void leb128_gives_the_values_in_the_dwarf_standard(void **state)
{
	struct cursor cursor = CURSOR("\x7f\x80\x01\xb9\x64\x7e\xff\x00\x80\x7f\xff\x7e");
	assert_int_equal(cursor_uleb(&cursor), 127);
	assert_int_equal(cursor_uleb(&cursor), 128);
	assert_int_equal(cursor_uleb(&cursor), 12857);
	assert_int_equal(cursor_sleb(&cursor), -2);
	assert_int_equal(cursor_sleb(&cursor), 127);
	assert_int_equal(cursor_sleb(&cursor), -128);
	assert_int_equal(cursor_sleb(&cursor), -129);
	assert_false(cursor.failed);
}

static void leb128_holds_64_bits_and_no_more(void **state)
{
	struct cursor largest = CURSOR("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01");
	assert_int_equal(cursor_uleb(&largest), UINT64_MAX);
	assert_false(largest.failed);

	struct cursor endless = CURSOR("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01");
	cursor_uleb(&endless);
	assert_true(endless.failed);
}

static void a_string_needs_its_terminator(void **state)
{
	struct cursor cursor = CURSOR("one\0\0two");
	assert_string_equal(cursor_string(&cursor), "one");
	assert_string_equal(cursor_string(&cursor), "");
	assert_null(cursor_string(&cursor));
	assert_true(cursor.failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(integers_are_little_endian_and_keep_their_sign),
		cmocka_unit_test(a_read_past_the_end_fails_for_good),
		cmocka_unit_test(leb128_gives_the_values_in_the_dwarf_standard),
		cmocka_unit_test(leb128_holds_64_bits_and_no_more),
		cmocka_unit_test(a_string_needs_its_terminator),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

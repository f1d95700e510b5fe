#include <stdlib.h>

#include "kernel-bridge/linux/mapping.h"
#include "kernel-bridge/linux/scheduling.h"
#include "tests/unit/unit.h"

static void a_maps_line_gives_its_file_without_decorations(void **state)
{
	char line[] =
		"7f00a000-7f00c000 r-xp 00002000 103:0a 4711      /a b/new\\012line (deleted)";
	struct mapping *mapping = *state = mapping_parse(line, 5);
	assert_string_equal(mapping->path, "/a b/new\nline");
	assert_int_equal(mapping->start, 0x7f00a000);
	assert_int_equal(mapping->end, 0x7f00c000);
	assert_int_equal(mapping->file_offset, 0x2000);
	assert_int_equal(mapping->device, 0x103 << 20 | 10);
	assert_int_equal(mapping->inode, 4711);
}

static void shared_anonymous_code_has_no_file(void **state)
{
	char line[] = "1000-2000 rwxs 00001000 00:01 99 /dev/zero (deleted)";
	struct mapping *mapping = *state = mapping_parse(line, 5);
	assert_string_equal(mapping->path, "[anon]");
	assert_int_equal(mapping->inode | mapping->file_offset, 0);
}

static void other_maps_lines_give_nothing(void **state)
{
	char lines[][80] = { "", "1000-2000", "1000-2000 r-x", "1000-2000 rw-p 00000000 00:00 0",
			     "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]" };
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		assert_null(mapping_parse(lines[i], 5));
}

static void priorities_keep_their_order_and_avoid_idles(void **state)
{
	assert_int_equal(haiku_priority(0), 120);
	assert_int_equal(haiku_priority(100), 100);
	for (int recorded = 1; recorded <= 140; recorded++)
		assert_in_range(haiku_priority(recorded), 1, haiku_priority(recorded - 1));
}

static int free_state(void **state)
{
	free(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_maps_line_gives_its_file_without_decorations,
					  free_state),
		cmocka_unit_test_teardown(shared_anonymous_code_has_no_file, free_state),
		cmocka_unit_test(other_maps_lines_give_nothing),
		cmocka_unit_test(priorities_keep_their_order_and_avoid_idles),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

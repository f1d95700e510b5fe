#include "base/linux_level.h"
#include "tests/unit/unit.h"

static void debian_tells_its_level_in_the_version(void **state)
{
	assert_int_equal(linux_level("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"),
			 LINUX_LEVEL(6, 1, 27));
	assert_int_equal(linux_level("6.12.300+", "#1 SMP"), LINUX_LEVEL(6, 12, 300));
	assert_int_equal(linux_level("7.0-rc1", ""), LINUX_LEVEL(7, 0, 0));
}

static void samples_copy_only_on_mended_kernels(void **state)
{
	assert_false(linux_lets_samples_copy(LINUX_LEVEL(6, 1, 35)));
	assert_true(linux_lets_samples_copy(LINUX_LEVEL(6, 1, 36)));
	assert_true(linux_lets_samples_copy(LINUX_LEVEL(6, 1, 300)));
	assert_false(linux_lets_samples_copy(LINUX_LEVEL(6, 2, 0)));
	assert_false(linux_lets_samples_copy(LINUX_LEVEL(6, 3, 9)));
	assert_true(linux_lets_samples_copy(LINUX_LEVEL(6, 3, 10)));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(debian_tells_its_level_in_the_version),
		cmocka_unit_test(samples_copy_only_on_mended_kernels),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/error.h"

#include <string.h>

#include "tests/unit/unit.h"

static void a_message_can_wrap_the_one_before(void **state)
{
	struct error err;
	errno = ENOENT;
	assert_int_equal(error_errno(&err, "cannot open %s", "a.db"), -ENOENT);
	assert_int_equal(error_set(&err, -EINVAL, "no report: %s", err.message), -EINVAL);
	assert_string_equal(err.message, "no report: cannot open a.db: No such file or directory");
}

static void a_failure_without_an_errno_is_still_a_failure(void **state)
{
	struct error err;
	errno = 0;
	assert_int_equal(error_errno(&err, "short read"), -EIO);
	assert_string_equal(err.message, "short read");
}

static void a_long_message_is_cut(void **state)
{
	struct error err;
	assert_int_equal(error_system(&err, -EPERM, "%5000s", "path"), -EPERM);
	assert_int_equal(strlen(err.message), sizeof(err.message) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_message_can_wrap_the_one_before),
		cmocka_unit_test(a_failure_without_an_errno_is_still_a_failure),
		cmocka_unit_test(a_long_message_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/array.h"

#include "base/cleanup.h"
#include "tests/unit/unit.h"

static void pushed_values_survive_growth(void **state)
{
	AUTO(array_cleanup) ARRAY(size_t) numbers = { 0 };
	for (size_t i = 0; i < 10000; i++)
		assert_int_equal(ARRAY_PUSH(&numbers, 3 * i), 0);

	assert_int_equal(numbers.count, 10000);
	for (size_t i = 0; i < numbers.count; i++)
		assert_int_equal(numbers.items[i], 3 * i);
}

static void reserved_room_is_zeroed(void **state)
{
	AUTO(array_cleanup) ARRAY(int) numbers = { 0 };
	assert_int_equal(ARRAY_PUSH(&numbers, 7), 0);
	assert_int_equal(ARRAY_RESERVE(&numbers, 1000), 0);

	assert_int_equal(numbers.count, 1);
	for (size_t i = 1; i < 1000; i++)
		assert_int_equal(numbers.items[i], 0);
}

static void a_size_that_overflows_is_refused_and_loses_nothing(void **state)
{
	AUTO(array_cleanup) ARRAY(uint64_t) numbers = { 0 };
	assert_int_equal(ARRAY_PUSH(&numbers, 7), 0);

	assert_int_equal(ARRAY_RESERVE(&numbers, SIZE_MAX / 8 + 2), -ENOMEM);
	assert_int_equal(numbers.items[0], 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pushed_values_survive_growth),
		cmocka_unit_test(reserved_room_is_zeroed),
		cmocka_unit_test(a_size_that_overflows_is_refused_and_loses_nothing),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

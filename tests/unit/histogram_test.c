#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "client/analysis/histogram.h"

static void few_values_give_exact_percentiles(void **state)
{
	struct histogram histogram = { 0 };
	assert_int_equal(histogram_percentile(&histogram, 50), 0);
	for (int64_t value = 100; value > 0; value--)
		assert_int_equal(histogram_add(&histogram, value * 1001, value), 0);
	assert_int_equal(histogram_percentile(&histogram, 50), 50 * 1001);
	assert_int_equal(histogram_percentile(&histogram, 99), 99 * 1001);
	assert_int_equal(histogram.max, 100 * 1001);
	assert_int_equal(histogram.max_time, 100);
	histogram_deinit(&histogram);
}

static int compare(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
	return (a > b) - (a < b);
}

static void merged_halves_agree_with_the_sorted_values(void **state)
{
	static int64_t values[2000];
	for (unsigned seed = 1; seed <= 200; seed++) {
		srandom(seed);
		size_t count = 1 + (size_t)random() % ARRAY_SIZE(values);
		size_t split = (size_t)random() % count;
		struct histogram all = { 0 }, rest = { 0 };
		for (size_t i = 0; i < count; i++) {
			values[i] = (random() << 10) >> random() % 40;
			assert_int_equal(
				histogram_add(i < split ? &all : &rest, values[i], values[i]), 0);
		}
		assert_int_equal(histogram_merge(&all, &rest), 0);
		qsort(values, count, sizeof(*values), compare);

		assert_int_equal(all.count, count);
		assert_int_equal(all.max, values[count - 1]);
		assert_int_equal(all.max_time, values[count - 1]);
		for (size_t percent = 1; percent <= 100; percent++) {
			int64_t truth = values[(count * percent + 99) / 100 - 1];
			if (labs(histogram_percentile(&all, (double)percent) - truth) > truth / 32)
				fail_msg("seed %u, percentile %zu", seed, percent);
		}
		size_t below = 0;
		while (below < count && values[below] < 4096)
			below++;
		assert_int_equal(histogram_count_below(&all, 4096), below);
		histogram_deinit(&all);
		histogram_deinit(&rest);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(few_values_give_exact_percentiles),
		cmocka_unit_test(merged_halves_agree_with_the_sorted_values),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

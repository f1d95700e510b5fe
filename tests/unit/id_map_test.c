#include "base/id_map.h"

#include "base/macros.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

static int create_map(void **state)
{
	*state = calloc(1, sizeof(struct id_map));
	return *state ? 0 : -1;
}

static int destroy_map(void **state)
{
	id_map_deinit(*state);
	free(*state);
	return 0;
}

static void a_zeroed_map_is_empty(void **state)
{
	struct id_map *map = *state;
	id_map_remove(map, 7);
	assert_null(id_map_get(map, 0));
	assert_null(id_map_next(map, NULL));
}

static void zero_and_the_largest_number_are_ids_too(void **state)
{
	struct id_map *map = *state;
	int first, second;
	assert_int_equal(id_map_set(map, 0, &first), 0);
	assert_int_equal(id_map_set(map, UINT64_MAX, &second), 0);
	assert_ptr_equal(id_map_get(map, 0), &first);
	assert_ptr_equal(id_map_get(map, UINT64_MAX), &second);
}

static void assert_holds(const struct id_map *map, const uint64_t *ids, const uint64_t *values,
			 size_t count)
{
	uint64_t held = 0, sum = 0;
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(id_map_get_number(map, ids[i]), values[i]);
		held += values[i] != 0;
		sum += values[i];
	}
	assert_int_equal(map->count, held);
	ID_MAP_FOREACH(map, entry) {
		held--;
		sum -= entry->number;
	}
	assert_int_equal(held, 0);
	assert_int_equal(sum, 0);
}

// Small tables make runs of entries wrap around the end, where removal is hardest.
static void random_changes_agree_with_a_plain_array(void **state)
{
	struct id_map *map = *state;
	struct random random = random_seeded();
	for (int round = 0; round < 200; round++) {
		uint64_t ids[100], values[ARRAY_SIZE(ids)] = { 0 };
		size_t count = 1 + random_below(&random, ARRAY_SIZE(ids));
		for (size_t i = 0; i < count; i++)
			ids[i] = round % 2 ? random_next(&random) : i << round % 56;

		for (int step = 0; step < 500; step++) {
			size_t at = random_below(&random, count);
			values[at] = random_below(&random, 3) ? random_next(&random) | 1 : 0;
			if (values[at])
				assert_int_equal(id_map_set_number(map, ids[at], values[at]), 0);
			else
				id_map_remove(map, ids[at]);
			assert_holds(map, ids, values, count);
		}
		id_map_deinit(map);
	}
}

static void ids_that_come_and_go_do_not_grow_the_map(void **state)
{
	struct id_map *map = *state;
	for (uint64_t id = 4; id < 100000; id++) {
		assert_int_equal(id_map_set_number(map, id, id), 0);
		id_map_remove(map, id - 4);
	}
	assert_int_equal(map->count, 4);
	assert_in_range(map->capacity, 4, 64);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_map, destroy_map)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_zeroed_map_is_empty),
		TEST(zero_and_the_largest_number_are_ids_too),
		TEST(random_changes_agree_with_a_plain_array),
		TEST(ids_that_come_and_go_do_not_grow_the_map),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

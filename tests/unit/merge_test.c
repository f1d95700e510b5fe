#include "kernel-bridge/merge.h"

#include "base/macros.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

#define SOURCES 40
#define RECORDS 200

struct world;

struct source {
	struct merge_source source;
	struct world *world;
	int64_t times[RECORDS];
	size_t count, taken;
	bool is_added;
};

struct world {
	struct merge merge;
	struct random *random;
	struct source sources[SOURCES];
	int64_t last_time, until;
	size_t taken, added_records;
};

static enum merge_step take(struct merge_source *source);

// Its records begin at the stream's present time, as those of an errand do.
static void add_source(struct world *world, struct source *source)
{
	*source = (struct source){ .world = world, .is_added = true };
	source->count = 1 + random_below(world->random, RECORDS);
	int64_t time = world->last_time;
	for (size_t i = 0; i < source->count; i++)
		source->times[i] = time += (int64_t)random_below(world->random, 20);
	source->source = (struct merge_source){ source->times[0], take };
	world->added_records += source->count;
	assert_int_equal(merge_add(&world->merge, &source->source), 0);
}

static enum merge_step take(struct merge_source *merge_source)
{
	struct source *source = CONTAINER_OF(merge_source, struct source, source);
	struct world *world = source->world;
	assert_true(source->taken < source->count);
	if (random_below(world->random, 50) == 0)
		return MERGE_WAIT;

	assert_in_range(source->times[source->taken], world->last_time, world->until);
	world->last_time = source->times[source->taken++];
	world->taken++;
	struct source *other = &world->sources[random_below(world->random, SOURCES)];
	if (!other->is_added)
		add_source(world, other);
	if (source->taken == source->count)
		return MERGE_GONE;
	merge_source->time = source->times[source->taken];
	return MERGE_NEXT;
}

static void every_record_comes_once_in_order_as_sources_come_go_and_wait(void **state)
{
	struct random random = random_seeded();
	static struct world world;
	for (int trial = 0; trial < 200; trial++) {
		world = (struct world){ .random = &random };
		add_source(&world, &world.sources[0]);
		while (world.merge.entries.count) {
			world.until += (int64_t)random_below(&random, 100);
			if (!merge_run(&world.merge, world.until))
				continue;
			for (const struct source *each = world.sources;
			     each < world.sources + SOURCES; each++)
				assert_true(each->taken == each->count ||
					    each->source.time > world.until);
		}
		assert_int_equal(world.taken, world.added_records);
		merge_deinit(&world.merge);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_record_comes_once_in_order_as_sources_come_go_and_wait),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

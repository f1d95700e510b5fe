#include "client/analysis/comparison.h"

#include "base/clock.h"
#include "tests/unit/random.h"
#include "tests/unit/scene.h"

#define FUNCTIONS 300

struct pair {
	struct scene *scenes[2];
	struct compared sides[2];
	struct random random;
};

static int pair_create(void **state)
{
	struct pair *pair = *state = calloc(1, sizeof(*pair));
	if (!pair)
		return -1;
	pair->random = random_seeded();
	return scene_create((void **)&pair->scenes[OLD])
		       ?: scene_create((void **)&pair->scenes[NEW]);
}

static int pair_destroy(void **state)
{
	struct pair *pair = *state;
	for (int side = OLD; side <= NEW; side++) {
		compared_deinit(&pair->sides[side]);
		scene_destroy((void **)&pair->scenes[side]);
	}
	free(pair);
	return 0;
}

static uint32_t stack_in(struct model *model, uint64_t number)
{
	char name[32];
	snprintf(name, sizeof(name), "f%" PRIu64, number);
	struct frame frame = { model_intern_function(model, (struct function){ name }) };
	return model_intern_stack(model, (struct stack){ .location = model_intern_location(
								 model, 0, number, &frame, 1) });
}

// Samples a program with a few hot functions and many cool ones. f7 gets `extra_percent` on top.
static void sample(struct pair *pair, int side, int64_t seconds, int64_t interval_ns,
		   uint64_t extra_percent)
{
	struct scene *scene = pair->scenes[side];
	uint32_t thread = scene_add_thread(scene, "t", 1);
	scene->model->info.interval_ns = interval_ns;
	for (int64_t time = 0; time < seconds * NS_PER_S; time += interval_ns) {
		uint64_t number =
			random_below(&pair->random, 1 + random_below(&pair->random, FUNCTIONS));
		number = random_below(&pair->random, 100) < extra_percent ? 7 : number;
		event_list_add(&scene->list,
			       (struct event){ time, thread, .kind = EVENT_SAMPLE,
					       .sample = { stack_in(scene->model, number), 1 } });
	}
	compared_observe(&pair->sides[side], scene_begin(scene, seconds * NS_PER_S));
	scene_play(scene);
}

static difference_table compare(const struct pair *pair)
{
	return comparison_of_functions(
		&(struct comparison){ { &pair->sides[OLD], &pair->sides[NEW] } });
}

static void another_length_and_rate_of_the_same_work_is_noise(void **state)
{
	sample(*state, OLD, 2, NS_PER_MS, 0);
	sample(*state, NEW, 20, 4 * NS_PER_MS, 0);
	AUTO(keyed_deinit) difference_table rows = compare(*state);
	assert_true(rows.count > FUNCTIONS / 2);
	assert_int_equal(rows.items[0].verdict, VERDICT_NOISE);
}

static void three_points_in_one_function_stand_out(void **state)
{
	struct pair *pair = *state;
	sample(pair, OLD, 5, NS_PER_MS, 0);
	sample(pair, NEW, 10, NS_PER_MS, 3);
	AUTO(keyed_deinit) difference_table rows = compare(pair);
	assert_string_equal(pair->scenes[NEW]->model->functions.items[rows.items[0].function].name,
			    "f7");
	assert_int_equal(rows.items[0].verdict, VERDICT_MORE);
	assert_int_equal(rows.items[1].verdict, VERDICT_NOISE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(another_length_and_rate_of_the_same_work_is_noise,
						pair_create, pair_destroy),
		cmocka_unit_test_setup_teardown(three_points_in_one_function_stand_out, pair_create,
						pair_destroy),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

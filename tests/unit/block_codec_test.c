#include "client/store/event_codec.h"
#include "client/store/row_codec.h"
#include "tests/unit/made_up_events.h"

struct fixture {
	struct random random;
	struct model *model;
	struct event_list events, decoded;
	struct event_encoder encoder;
	struct row_encoder rows;
	struct prediction prediction;
	byte_buffer block, stored, restored;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *decompressor;
};

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	f->random = random_seeded();
	f->model = made_up_model(PREDICTED_THREADS + 500);
	f->compressor = ZSTD_createCCtx();
	f->decompressor = ZSTD_createDCtx();
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	model_destroy(f->model);
	event_list_deinit(&f->events);
	event_list_deinit(&f->decoded);
	column_writer_deinit(&f->encoder.columns);
	column_writer_deinit(&f->rows.columns);
	free(f->block.items);
	free(f->stored.items);
	free(f->restored.items);
	ZSTD_freeCCtx(f->compressor);
	ZSTD_freeDCtx(f->decompressor);
	free(f);
	return 0;
}

static void pack(struct fixture *f)
{
	for (size_t done = 0, count; done < f->events.events.count; done += count) {
		count = 1 + random_below(&f->random, f->events.events.count - done);
		events_encode(&f->encoder, f->events.events.items + done, count);
	}
	assert_int_equal(events_pack(&f->encoder, &f->block), 0);
	assert_int_equal(block_compress(f->compressor, 1, &f->block, &f->stored), 0);
}

static int decode(struct fixture *f, struct event_bounds bounds)
{
	return block_decompress(f->decompressor, f->stored.items, f->stored.count, &f->restored)
		       ?: events_decode(f->restored.items, f->restored.count, &bounds,
					&f->prediction, &f->decoded);
}

static struct event_bounds wide_bounds(const struct fixture *f)
{
	return (struct event_bounds){ -TIME_LIMIT, TIME_LIMIT, id_limits_of(f->model) };
}

static void assert_round_trip(struct fixture *f)
{
	pack(f);
	assert_int_equal(decode(f, wide_bounds(f)), 0);
	assert_int_equal(f->decoded.events.count, f->events.events.count);
	for (size_t i = 0; i < f->events.events.count; i++)
		assert_same_event(&f->decoded.events.items[i], &f->events.events.items[i]);
}

static void random_events_come_back_unchanged(void **state)
{
	struct fixture *f = *state;
	for (int round = 0; round < 200; round++) {
		event_list_clear(&f->events);
		int64_t start = (int64_t)made_up_number(&f->random, 60) - MADE_UP_START;
		made_up_events(&f->random, f->model, start, 1 + made_up_number(&f->random, 13),
			       &f->events);
		assert_round_trip(f);
	}
}

static void a_regular_schedule_costs_only_its_jitter(void **state)
{
	struct fixture *f = *state;
	enum {
		SWITCHES = 20000
	};
	int64_t time = MADE_UP_START;
	for (uint32_t i = 0; i < SWITCHES; i++) {
		uint32_t running = 1 + i % 7, next = 1 + (i + 1) % 7;
		time += 600 + (int64_t)random_below(&f->random, 16);
		event_list_add(&f->events, (struct event){ time, next, 1, EVENT_WAKEUP,
							   .wakeup = { running, next, 10 } });
		time += 1100 + (int64_t)random_below(&f->random, 16);
		event_list_add(&f->events,
			       (struct event){ time, next, 1, EVENT_SWITCH, B_THREAD_WAITING,
					       .switched = { running, running } });
	}
	assert_round_trip(f);
	// Two times with four random bits each make a byte.
	assert_in_range(f->stored.count, SWITCHES, SWITCHES * 11 / 10);
}

static void ids_and_times_beyond_the_bounds_are_refused(void **state)
{
	struct fixture *f = *state;
	int64_t end = made_up_events(&f->random, f->model, MADE_UP_START, 5000, &f->events);
	int64_t start = f->events.events.items[0].time;
	pack(f);
	struct id_limits limits = id_limits_of(f->model);
	assert_int_equal(decode(f, (struct event_bounds){ start, end, limits }), 0);
	assert_int_equal(decode(f, (struct event_bounds){ start + 1, end, limits }), -EBADMSG);
	assert_int_equal(decode(f, (struct event_bounds){ start, end - 1, limits }), -EBADMSG);

	static const enum model_table referred[] = { MODEL_TEAMS, MODEL_THREADS, MODEL_STACKS,
						     MODEL_WAIT_OBJECTS, MODEL_DEVICES };
	for (size_t i = 0; i <= ARRAY_SIZE(referred); i++) {
		struct event_bounds bounds = { start, end, limits };
		*(i < ARRAY_SIZE(referred) ? &bounds.limits.rows[referred[i]]
					   : &bounds.limits.cpus) = 10;
		assert_int_equal(decode(f, bounds), -EBADMSG);
	}
}

static void a_block_that_is_cut_or_changed_is_refused(void **state)
{
	struct fixture *f = *state;
	made_up_events(&f->random, f->model, MADE_UP_START, 300, &f->events);
	pack(f);
	struct event_bounds bounds = wide_bounds(f);
	for (size_t size = 0; size < f->block.count; size++)
		assert_int_equal(
			events_decode(f->block.items, size, &bounds, &f->prediction, &f->decoded),
			-EBADMSG);
	for (size_t at = 0; at < f->stored.count; at++) {
		f->stored.items[at] ^= 0x41;
		// A few bits of a zstd frame mean nothing.
		if (decode(f, bounds) == 0)
			assert_memory_equal(f->restored.items, f->block.items, f->block.count);
		f->stored.items[at] ^= 0x41;
	}
}

static void a_block_past_the_size_limit_is_refused_unread(void **state)
{
	struct fixture *f = *state;
	AUTO_FREE void *zeros = calloc(BLOCK_MAX_SIZE + 1, 1);
	uint8_t stored[8192];
	size_t size = ZSTD_compress(stored, sizeof(stored), zeros, BLOCK_MAX_SIZE + 1, 1);
	assert_false(ZSTD_isError(size));
	assert_int_equal(block_decompress(f->decompressor, stored, size, &f->restored), -EBADMSG);
	assert_int_equal(f->restored.capacity, 0);
}

// Returns the number of blocks.
static int carry_rows(struct fixture *f, struct model *copy)
{
	for (int blocks = 1;; blocks++) {
		int more = rows_encode(&f->rows, f->model, &f->block);
		assert_in_range(more, 0, 1);
		assert_true(f->block.count <= BLOCK_MAX_SIZE);
		assert_int_equal(rows_decode(f->block.items, f->block.count, copy), 0);
		if (!more)
			return blocks;
	}
}

static void added_and_changed_rows_reach_the_copy(void **state)
{
	struct fixture *f = *state;
	AUTO(model_cleanup) struct model *copy = model_create();
	f->model->keeps_changes = true;
	carry_rows(f, copy);
	struct team team = f->model->teams.items[7];
	team.end_time = 12345;
	team.args = "changed";
	model_put_team(f->model, team);
	uint32_t location = model_add_location(f->model, 1, 99);
	carry_rows(f, copy);
	model_name_location(f->model, location, 0xffffffff81000000,
			    (struct frame[]){ { 2 }, { 3, 4, 5 } }, 2);
	carry_rows(f, copy);

	assert_true(rows_are_valid(copy));
	assert_int_equal(copy->teams.items[7].end_time, 12345);
	assert_string_equal(copy->teams.items[7].args, "changed");
	assert_int_equal(copy->teams.items[8].end_time, TIME_NEVER);
	assert_int_equal(copy->teams.items[8].exit_code, -1);
	assert_int_equal(copy->locations.items[location].address, 0xffffffff81000000);
	assert_int_equal(copy->locations.items[location].frame_count, 2);
	assert_int_equal(copy->frames.count, f->model->frames.count);
	assert_memory_equal(copy->frames.items, f->model->frames.items,
			    copy->frames.count * sizeof(struct frame));
	for (size_t id = 0; id < f->model->stacks.count; id++) {
		assert_int_equal(copy->stacks.items[id].caller, f->model->stacks.items[id].caller);
		assert_string_equal(copy->wait_objects.items[id].name,
				    f->model->wait_objects.items[id].name);
	}
}

static void rows_too_large_for_one_block_take_several(void **state)
{
	struct fixture *f = *state;
	AUTO_FREE char *args = calloc(32 * KIB + 1, 1);
	memset(args, 'x', 32 * KIB);
	const char *shared = model_intern_string(f->model, args);
	for (size_t id = 1; id < f->model->teams.count; id++)
		f->model->teams.items[id].args = shared;
	AUTO(model_cleanup) struct model *copy = model_create();
	assert_true(carry_rows(f, copy) > 1);
	assert_true(rows_are_valid(copy));
	assert_int_equal(copy->stacks.count, f->model->stacks.count);
	assert_string_equal(copy->teams.items[copy->teams.count - 1].args, args);
}

static void rows_that_lead_nowhere_or_in_circles_are_invalid(void **state)
{
	struct model *model = ((struct fixture *)*state)->model;
	uint32_t *links[] = { &model->stacks.items[5].caller, &model->teams.items[5].parent,
			      &model->teams.items[5].previous };
	for (size_t i = 0; i < ARRAY_SIZE(links); i++) {
		assert_true(rows_are_valid(model));
		*links[i] = 5;
		assert_false(rows_are_valid(model));
		*links[i] = 0;
	}
	model->locations.items[model->locations.count - 1].frame_count = 2;
	assert_false(rows_are_valid(model));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(random_events_come_back_unchanged),
		TEST(a_regular_schedule_costs_only_its_jitter),
		TEST(ids_and_times_beyond_the_bounds_are_refused),
		TEST(a_block_that_is_cut_or_changed_is_refused),
		TEST(a_block_past_the_size_limit_is_refused_unread),
		TEST(added_and_changed_rows_reach_the_copy),
		TEST(rows_too_large_for_one_block_take_several),
		TEST(rows_that_lead_nowhere_or_in_circles_are_invalid),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

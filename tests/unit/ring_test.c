#include "protocol/ring.h"

#include <string.h>

#include "base/macros.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

#define HEADER_SIZE sizeof(struct system_profiler_buffer_header)
#define EVENT_MAX 120

// Each event is filled with its serial number.
struct fixture {
	struct ring ring;
	void *area; // exactly as large as the ring, so that ASan sees a stray write
	size_t area_size;
	uint32_t written, read;
};

static int create_fixture(void **state)
{
	*state = calloc(1, sizeof(struct fixture));
	return *state ? 0 : -1;
}

static int destroy_fixture(void **state)
{
	free(((struct fixture *)*state)->area);
	free(*state);
	return 0;
}

static struct fixture *with_capacity(void **state, size_t capacity)
{
	struct fixture *fixture = *state;
	free(fixture->area);
	*fixture = (struct fixture){ .area = calloc(1, HEADER_SIZE + capacity),
				     .area_size = HEADER_SIZE + capacity };
	ring_init(&fixture->ring, fixture->area, fixture->area_size);
	return fixture;
}

// Offers events of these sizes at once, and returns how many the ring took.
static size_t append(struct fixture *fixture, const size_t *sizes, size_t count)
{
	uint32_t words[8 * EVENT_MAX / 4];
	size_t total = 0;
	for (size_t i = 0; i < count; total += sizes[i++]) {
		for (size_t at = 0; at < sizes[i]; at += 4)
			words[(total + at) / 4] = fixture->written + i;
		struct system_profiler_event_header header = { B_SYSTEM_PROFILER_SAMPLES, 0,
							       sizes[i] - 4 };
		memcpy(&words[total / 4], &header, sizeof(header));
	}
	size_t taken = 0;
	for (size_t left = ring_append(&fixture->ring, words, total); left; left -= sizes[taken++])
		assert_true(taken < count && left >= sizes[taken]);
	fixture->written += taken;
	return taken;
}

static bool append_one(struct fixture *fixture, size_t size)
{
	return append(fixture, &size, 1);
}

// Reads what the header publishes, and returns its size for ring_release().
static size_t read_all(struct fixture *fixture)
{
	const struct system_profiler_buffer_header *header = fixture->area;
	struct profilerd_events events;
	assert_true(ring_events(header, fixture->area_size, header->start, header->size, &events));
	const struct system_profiler_event_header *event;
	for (; (event = profilerd_events_next(&events)); fixture->read++)
		for (size_t i = 0; i < event->size / 4; i++)
			assert_int_equal(((const uint32_t *)(event + 1))[i], fixture->read);
	assert_int_equal(fixture->read, fixture->written);
	return header->size;
}

static uint8_t byte_at(const struct fixture *fixture, size_t offset)
{
	return ((const uint8_t *)fixture->area)[HEADER_SIZE + offset];
}

static void a_full_ring_refuses_the_new_event(void **state)
{
	struct fixture *fixture = with_capacity(state, 64);
	assert_int_equal(append(fixture, (size_t[]){ 32, 32, 8 }, 3), 2);
	assert_int_equal(read_all(fixture), 64);
}

static void an_event_that_would_be_split_follows_a_marker(void **state)
{
	struct fixture *fixture = with_capacity(state, 64);
	assert_true(append_one(fixture, 40));
	ring_release(&fixture->ring, read_all(fixture));

	assert_true(append_one(fixture, 32));
	assert_int_equal(byte_at(fixture, 40), B_SYSTEM_PROFILER_BUFFER_END);
	assert_int_equal(read_all(fixture), 24 + 32);
}

static void an_event_that_ends_at_the_capacity_needs_no_marker(void **state)
{
	struct fixture *fixture = with_capacity(state, 64);
	assert_true(append_one(fixture, 64));
	ring_release(&fixture->ring, read_all(fixture));
	assert_int_equal(fixture->ring.header->start, 64);

	assert_true(append_one(fixture, 16));
	assert_int_equal(read_all(fixture), 16);
}

static void a_reader_that_changes_the_header_does_not_mislead_the_writer(void **state)
{
	struct fixture *fixture = with_capacity(state, 64);
	assert_true(append_one(fixture, 16));
	memset(fixture->area, 0x7f, HEADER_SIZE);

	assert_true(append_one(fixture, 16));
	assert_int_equal(read_all(fixture), 32);
}

static void a_stretch_outside_the_ring_is_refused(void **state)
{
	struct fixture *fixture = with_capacity(state, 64);
	struct profilerd_events events;
	assert_false(ring_events(fixture->area, fixture->area_size, 68, 0, &events));
	assert_false(ring_events(fixture->area, fixture->area_size, 0, 68, &events));
	assert_false(ring_events(fixture->area, fixture->area_size, 2, 8, &events));
	assert_false(ring_events(fixture->area, fixture->area_size, 8, UINT64_MAX, &events));
}

// Haiku's rule for appending one event.
static bool model_append(struct system_profiler_buffer_header *model, size_t capacity, size_t need)
{
	size_t end = model->start + model->size;
	if (end < capacity && end + need > capacity)
		model->size = capacity - model->start;
	if (model->size + need > capacity)
		return false;
	model->size += need;
	return true;
}

static void random_use_follows_haikus_rules_and_loses_nothing_that_was_taken(void **state)
{
	struct random random = random_seeded();
	for (int round = 0; round < 300; round++) {
		size_t capacity = EVENT_MAX + 4 * random_below(&random, 300);
		struct fixture *fixture = with_capacity(state, capacity);
		struct system_profiler_buffer_header model = { 0 };
		for (int step = 0; step < 200; step++) {
			// A reader releases what it saw, while later events stay in the ring.
			size_t seen = read_all(fixture);
			size_t sizes[8], count = random_below(&random, ARRAY_SIZE(sizes) + 1);
			for (size_t i = 0; i < count; i++)
				sizes[i] = 4 + 4 * random_below(&random, EVENT_MAX / 4);
			size_t fitting = 0;
			while (fitting < count && model_append(&model, capacity, sizes[fitting]))
				fitting++;
			assert_int_equal(append(fixture, sizes, count), fitting);

			ring_release(&fixture->ring, seen);
			model.size -= seen;
			model.start += seen;
			model.start -= model.start > capacity ? capacity : 0;
			assert_memory_equal(fixture->area, &model, sizeof(model));
		}
		assert_true(fixture->written > 20);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_fixture, destroy_fixture)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_full_ring_refuses_the_new_event),
		TEST(an_event_that_would_be_split_follows_a_marker),
		TEST(an_event_that_ends_at_the_capacity_needs_no_marker),
		TEST(a_reader_that_changes_the_header_does_not_mislead_the_writer),
		TEST(a_stretch_outside_the_ring_is_refused),
		TEST(random_use_follows_haikus_rules_and_loses_nothing_that_was_taken),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

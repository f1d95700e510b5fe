#include <sys/stat.h>

#include "base/clock.h"
#include "client/model/model_copy.h"
#include "client/model/present.h"
#include "client/store/recording.h"
#include "client/store/writer.h"
#include "tests/unit/made_up_events.h"

#define THREADS 40

struct fixture {
	struct random random;
	char folder[64], path[80];
	struct error err;
	struct model *model; // with the ids of `written`
	struct event_list written, read;
	int64_t time;
	struct recording_writer *writer;
	struct recording *recording;
};

#define SUCCEEDS(call) assert_string_equal((call) < 0 ? f->err.message : "", "")

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	f->random = random_seeded();
	snprintf(f->folder, sizeof(f->folder), "/tmp/recording-test-XXXXXX");
	snprintf(f->path, sizeof(f->path), "%s/test.db", mkdtemp(f->folder));
	f->model = made_up_model(THREADS);
	f->time = MADE_UP_START;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	recording_close(f->recording);
	recording_writer_destroy(f->writer);
	model_destroy(f->model);
	event_list_deinit(&f->written);
	event_list_deinit(&f->read);
	unlink(f->path);
	int left_over = rmdir(f->folder);
	free(f);
	return left_over;
}

static void state_before(const struct fixture *f, int64_t time, uint32_t sets,
			 struct event_list *list)
{
	AUTO(present_deinit) struct present present = { 0 };
	size_t count = 0;
	while (count < f->written.events.count && f->written.events.items[count].time < time)
		count++;
	present_follow(&present, f->model, f->written.events.items, count);
	present_restate(&present, time, sets, list);
}

static void translate(struct model_copy *copy, struct event_list *list)
{
	for (size_t i = 0; i < list->events.count; i++)
		model_copy_event(copy, &list->events.items[i],
				 (struct io_request *)list->events.items[i].io);
}

// Like a recorder's, each segment has the rows that it needs, under ids of its own.
static void write_segment(struct fixture *f, size_t count, bool continues)
{
	AUTO(model_cleanup) struct model *own = model_create();
	AUTO(model_copy_deinit) struct model_copy copy = { f->model, own };
	AUTO(event_list_deinit) struct event_list list = { 0 };
	model_copy_info(&copy);
	own->info.start_time = f->time;
	if (continues)
		state_before(f, f->time + 1, EVENTS_ALL, &list);
	translate(&copy, &list);
	struct event_batch batch = event_list_batch(&list, f->time);
	SUCCEEDS(recording_writer_begin(f->writer, own, continues ? &batch : NULL, &f->err));

	event_list_clear(&list);
	f->time = made_up_events(&f->random, f->model, f->time, count, &list);
	for (size_t i = 0; i < count; i++)
		event_list_add_copy(&f->written, list.events.items[i]);
	translate(&copy, &list);
	batch = event_list_batch(&list, f->time);
	SUCCEEDS(recording_writer_add(f->writer, &batch, &f->err));
	SUCCEEDS(recording_writer_end(f->writer, &f->err));
}

static void create(struct fixture *f, struct writer_options options)
{
	recording_writer_destroy(TAKE_PTR(f->writer));
	SUCCEEDS(recording_writer_create(f->path, &options, &f->writer, &f->err));
}

static const struct capture_info *reopen(struct fixture *f)
{
	recording_close(TAKE_PTR(f->recording));
	SUCCEEDS(recording_open(f->path, &f->recording, &f->err));
	return &recording_model(f->recording)->info;
}

// Leaves the events in `read`, with the ids of the fixture's model.
static void read_range(struct fixture *f, struct read_request request)
{
	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	SUCCEEDS(recording_reader_open(f->recording, &request, &reader, &f->err));
	AUTO(model_copy_deinit)
	struct model_copy copy = { recording_model(f->recording), f->model, true };
	event_list_clear(&f->read);
	struct event_batch batch;
	int result;
	while ((result = recording_read(reader, &batch, &f->err)) > 0)
		for (size_t i = 0; i < batch.count; i++)
			event_list_add_copy(&f->read, batch.events[i]);
	SUCCEEDS(result);
	translate(&copy, &f->read);
}

static int by_kind_and_subject(const void *left, const void *right)
{
	const struct event *a = left, *b = right;
	if (a->kind != b->kind)
		return a->kind - b->kind;
	return a->kind == EVENT_IO_BEGIN ? (int)(a->io->key - b->io->key)
					 : (int)(a->thread - b->thread);
}

static void assert_range_is_right(struct fixture *f, int64_t since, int64_t until, uint32_t sets)
{
	read_range(f, (struct read_request){ since, until, sets });
	AUTO(event_list_deinit) struct event_list expected = { 0 };
	state_before(f, since, sets, &expected);
	size_t restated = expected.events.count;
	for (size_t i = 0; i < f->written.events.count; i++) {
		const struct event *event = &f->written.events.items[i];
		if (event->time >= since && event->time <= until &&
		    event_set_of(event->kind) & sets)
			event_list_add(&expected, *event);
	}
	assert_int_equal(f->read.events.count, expected.events.count);
	if (restated) {
		qsort(expected.events.items, restated, sizeof(struct event), by_kind_and_subject);
		qsort(f->read.events.items, restated, sizeof(struct event), by_kind_and_subject);
	}
	for (size_t i = 0; i < expected.events.count; i++)
		assert_same_event(&f->read.events.items[i], &expected.events.items[i]);
}

static void any_range_gives_the_state_at_its_start_and_then_its_events(void **state)
{
	struct fixture *f = *state;
	create(f, (struct writer_options){ 0 });
	write_segment(f, 120000, false);
	for (int i = 0; i < 5; i++)
		write_segment(f, 1 + made_up_number(&f->random, 14), true);
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));

	assert_true(reopen(f)->finished);
	assert_range_is_right(f, MADE_UP_START, f->time, EVENTS_ALL);
	const struct event *events = f->written.events.items;
	for (int round = 0; round < 40; round++) {
		if (round % 3 == 0)
			reopen(f);
		size_t count = f->written.events.count;
		size_t first = count - 1 - made_up_number(&f->random, 18) % count;
		size_t last = first + made_up_number(&f->random, 16) % (count - first);
		assert_range_is_right(f, events[first].time, events[last].time,
				      1 + (uint32_t)random_below(&f->random, EVENTS_ALL));
	}
}

static void a_hint_skips_only_chunks_without_the_thread(void **state)
{
	struct fixture *f = *state;
	create(f, (struct writer_options){ 0 });
	SUCCEEDS(recording_writer_begin(f->writer, f->model, NULL, &f->err));
	for (uint32_t i = 0; i < 30; i++) {
		struct event wakeup = { ++f->time, 1 + i % 10, 0, EVENT_WAKEUP,
					.wakeup.waker = 1 + (i + 1) % 10 };
		SUCCEEDS(recording_writer_add(
			f->writer, &(struct event_batch){ &wakeup, 1, f->time }, &f->err));
		SUCCEEDS(recording_writer_flush(f->writer, &f->err));
	}
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));
	reopen(f);
	read_range(f, (struct read_request){ 0, f->time, EVENTS_ALL,
					     &f->model->threads.items[4].tid, 1 });
	assert_int_equal(f->read.events.count, 6);
	for (size_t i = 0; i < 6; i++)
		assert_true(f->read.events.items[i].thread == 4 ||
			    f->read.events.items[i].wakeup.waker == 4);
}

static int64_t size_on_disk(const struct fixture *f)
{
	int64_t total = 0;
	for (const char *const *suffix = (const char *const[]){ "", "-wal", "-shm", NULL }; *suffix;
	     suffix++) {
		char path[100];
		struct stat status;
		snprintf(path, sizeof(path), "%s%s", f->path, *suffix);
		total += stat(path, &status) == 0 ? status.st_size : 0;
	}
	return total;
}

static void the_size_limit_holds_and_the_newest_events_stay(void **state)
{
	struct fixture *f = *state;
	const int64_t limit = 2 * MIB;
	create(f, (struct writer_options){ .live = true, .max_bytes = limit });
	int64_t largest = 0;
	for (int i = 0; i < 40; i++) {
		write_segment(f, 10000, i);
		SUCCEEDS(recording_writer_wait(f->writer, &f->err));
		largest = MAX(largest, size_on_disk(f));
	}
	assert_in_range(largest, limit * 9 / 10, limit * 11 / 10);
	int64_t start = reopen(f)->start_time;
	assert_true(start > MADE_UP_START);
	assert_range_is_right(f, start + 1, f->time, EVENTS_ALL);
	recording_close(TAKE_PTR(f->recording));
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));

	create(f, (struct writer_options){ .live = true, .max_bytes = limit / 2 });
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));
	assert_in_range(size_on_disk(f), limit / 4, limit / 2);
	assert_range_is_right(f, reopen(f)->start_time + 1, f->time, EVENTS_SAMPLES);
}

static void a_reader_keeps_what_expires_while_it_reads(void **state)
{
	struct fixture *f = *state;
	create(f, (struct writer_options){ .live = true, .keep_ns = 1 });
	write_segment(f, 1000, false);
	SUCCEEDS(recording_writer_wait(f->writer, &f->err));
	int64_t end = reopen(f)->end_time;
	SUCCEEDS(recording_load(f->recording, MADE_UP_START, end, &f->err));
	for (int i = 0; i < 3; i++)
		write_segment(f, 1000, true);
	SUCCEEDS(recording_writer_wait(f->writer, &f->err));
	assert_range_is_right(f, MADE_UP_START, end, EVENTS_ALL);
	assert_true(reopen(f)->start_time > end);
}

static void a_continued_file_ends_every_thread_at_the_gap(void **state)
{
	struct fixture *f = *state;
	struct writer_options options = { .live = true, .keep_ns = 3600 * NS_PER_S };
	create(f, options);
	write_segment(f, 2000, false);
	int64_t gap_start = f->time;
	create(f, options);
	assert_int_equal(recording_writer_facts(f->writer)->info.end_time, gap_start);
	assert_int_equal(recording_writer_facts(f->writer)->last_serial, f->model->last_serial);
	f->time += NS_PER_S;
	write_segment(f, 2000, false);
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));

	AUTO(event_list_deinit) struct event_list alive = { 0 };
	state_before(f, gap_start + 1, EVENTS_SCHEDULING, &alive);
	assert_true(alive.events.count > 10);
	reopen(f);
	read_range(f, (struct read_request){ MADE_UP_START, f->time, EVENTS_ALL });
	assert_int_equal(f->read.events.count, 4000 + alive.events.count);
	for (size_t i = 0; i < alive.events.count; i++) {
		assert_int_equal(f->read.events.items[2000 + i].kind, EVENT_THREAD_END);
		assert_int_equal(f->read.events.items[2000 + i].time, gap_start);
	}
	read_range(f, (struct read_request){ gap_start + 5, gap_start + 10, EVENTS_ALL });
	assert_int_equal(f->read.events.count, 0);
}

static void loss_events_find_their_rows(void **state)
{
	struct fixture *f = *state;
	create(f, (struct writer_options){ 0 });
	SUCCEEDS(recording_writer_begin(f->writer, f->model, NULL, &f->err));
	for (uint64_t count = 1; count <= 6; count++) {
		f->time += (int64_t)count % 2;
		struct event event = { f->time, .kind = EVENT_LOSS };
		event.loss = model_add_loss(f->model, (struct loss){ f->time, 1, 2, count });
		SUCCEEDS(recording_writer_add(
			f->writer, &(struct event_batch){ &event, 1, f->time }, &f->err));
		SUCCEEDS(recording_writer_flush(f->writer, &f->err));
	}
	SUCCEEDS(recording_writer_finish(f->writer, &f->err));
	reopen(f);
	read_range(f, (struct read_request){ MADE_UP_START + 2, f->time, EVENTS_ALL });
	assert_int_equal(f->read.events.count, 4);
	for (size_t i = 0; i < 4; i++)
		assert_int_equal(f->model->losses.items[f->read.events.items[i].loss].count, 3 + i);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(any_range_gives_the_state_at_its_start_and_then_its_events),
		TEST(a_hint_skips_only_chunks_without_the_thread),
		TEST(the_size_limit_holds_and_the_newest_events_stay),
		TEST(a_reader_keeps_what_expires_while_it_reads),
		TEST(a_continued_file_ends_every_thread_at_the_gap),
		TEST(loss_events_find_their_rows),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

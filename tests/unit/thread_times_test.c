#include "client/analysis/thread_times.h"

#include "client/analysis/io_stats.h"
#include "client/analysis/parallelism.h"
#include "client/analysis/periods.h"
#include "client/analysis/timeline.h"
#include "tests/unit/random.h"
#include "tests/unit/scene.h"

#define MS 1000000L

static void assert_lengths(const struct time_figures *figures, enum thread_state state,
			   uint64_t count, int64_t total)
{
	assert_int_equal(figures->lengths[state].count, count);
	assert_int_equal(figures->lengths[state].total, total);
}

// Haiku's DebugAnalyzer gives these figures for these events.
static void figures_equal_those_of_debug_analyzer(void **state)
{
	struct scene *scene = *state;
	uint32_t idle = scene->idle, a = scene_add_thread(scene, "A", 1);
	scene_switch(scene, 0, idle, idle, 0);
	scene_wake(scene, 100, a, 0);
	scene_switch(scene, 150, a, idle, 0);
	scene_switch(scene, 1150, idle, a, scene_wait_object(scene, PROFILERD_WAIT_FUTEX, "mutex"));
	scene_wake(scene, 3150, a, 0);
	scene_switch(scene, 3200, a, idle, 0);
	scene_switch(scene, 4200, idle, a, 0);
	scene_switch(scene, 4700, a, idle, 0);
	scene_switch(scene, 5000, idle, a, scene_wait_object(scene, PROFILERD_WAIT_SLEEP, ""));

	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, scene_begin(scene, 5000));
	scene_play(scene);
	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&times);
	assert_int_equal(times.idle_ns, 2700);
	assert_lengths(&total, STATE_RUNNING, 3, 2300);
	assert_lengths(&total, STATE_WOKEN, 2, 100);
	assert_lengths(&total, STATE_PREEMPTED, 1, 500);
	assert_lengths(&total, STATE_BLOCKED, 1, 2000);
	assert_int_equal(total.lengths[STATE_BLOCKED].max_time, 1150);
}

static void a_wait_that_spans_a_loss_is_marked_and_not_measured(void **state)
{
	struct scene *scene = *state;
	uint32_t a = scene_add_thread(scene, "A", 1),
		 nap = scene_wait_object(scene, PROFILERD_WAIT_SLEEP, "");
	model_add_loss(scene->model, (struct loss){ 600, 500, 600, 9, HAS_SCHEDULING });
	scene_find(scene, a, B_THREAD_RUNNING, 0);
	for (int64_t start = 100; start < 2000; start += 1000) {
		scene_switch(scene, start, scene->idle, a, nap);
		scene_wake(scene, start + (start == 100 ? 900 : 50), a, 0);
		scene_switch(scene, start + 950, a, scene->idle, 0);
	}

	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, scene_begin(scene, 3000));
	scene_play(scene);
	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&times);
	assert_int_equal(time_figures_wall(&total), 3000);
	assert_int_equal(total.uncertain_ns, 900);
	assert_lengths(&total, STATE_BLOCKED, 1, 50);
}

#define THREADS 5

// Plays a random schedule on one CPU, and counts each thread's states tick by tick.
static void schedule_at_random(struct scene *scene, int64_t ticks,
			       int64_t truth[THREADS][STATE_COUNT])
{
	struct random random = random_seeded();
	uint32_t threads[THREADS], nap = scene_wait_object(scene, PROFILERD_WAIT_SLEEP, "");
	enum thread_state states[THREADS];
	for (int i = 0; i < THREADS; i++) {
		threads[i] = scene_add_thread(scene, "t", i + 1);
		states[i] = i ? STATE_BLOCKED : STATE_RUNNING;
		scene_find(scene, threads[i], i ? B_THREAD_WAITING : B_THREAD_RUNNING, 0);
	}
	size_t running = 0;
	for (int64_t time = 0; time < ticks; time++) {
		size_t chosen = random_below(&random, 4UL * THREADS);
		if (chosen < THREADS && states[chosen] == STATE_BLOCKED) {
			scene_wake(scene, time, threads[chosen], threads[running]);
			states[chosen] = STATE_WOKEN;
		} else if (chosen < THREADS && chosen != running) {
			bool blocks = random_below(&random, 2);
			scene_switch(scene, time, threads[chosen], threads[running],
				     blocks ? nap : 0);
			states[running] = blocks ? STATE_BLOCKED : STATE_PREEMPTED;
			running = chosen;
			states[running] = STATE_RUNNING;
		}
		for (int i = 0; i < THREADS; i++)
			truth[i][states[i]]++;
	}
}

struct period_sums {
	struct periods periods;
	int64_t state_ns[THREADS][STATE_COUNT];
};

static void add_period(struct periods *periods, const struct period *period)
{
	struct period_sums *sums = CONTAINER_OF(periods, struct period_sums, periods);
	assert_int_equal(period->rows.count, THREADS);
	ARRAY_FOREACH(&period->rows, row) {
		assert_int_equal(time_figures_wall(&row->times), period->end - period->start);
		for (int i = 0; i < STATE_COUNT; i++)
			sums->state_ns[row->tid - 1][i] += row->times.state_ns[i];
	}
}

static void totals_and_periods_equal_a_count_of_ticks(void **state)
{
	struct scene *scene = *state;
	int64_t truth[THREADS][STATE_COUNT] = { 0 };
	schedule_at_random(scene, 100000, truth);

	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	struct period_sums sums = { { BY_THREAD, add_period } };
	thread_times_observe(&times, scene_begin(scene, 100000));
	periods_observe(&sums.periods, &scene->pass, 37);
	scene_play(scene);
	periods_deinit(&sums.periods);
	assert_memory_equal(sums.state_ns, truth, sizeof(truth));

	AUTO(time_table_deinit) time_table table = thread_times_by(&times, BY_THREAD);
	assert_int_equal(table.count, THREADS);
	ARRAY_FOREACH(&table, row) {
		assert_memory_equal(row->state_ns,
				    truth[scene->model->threads.items[row->key].tid - 1],
				    sizeof(truth[0]));
		for (int i = 0; i < STATE_COUNT; i++)
			assert_int_equal(row->lengths[i].total, row->state_ns[i]);
	}
}

static void serial_stretches_name_who_ran_or_slept_alone(void **state)
{
	struct scene *scene = *state;
	uint32_t a = scene_add_thread(scene, "a", 1), b = scene_add_thread(scene, "b", 2);
	uint32_t nap = scene_wait_object(scene, PROFILERD_WAIT_SLEEP, "");
	uint32_t pipe = scene_wait_object(scene, PROFILERD_WAIT_OTHER, "pipe");
	scene_find(scene, a, B_THREAD_RUNNING, 0);
	scene_find(scene, b, B_THREAD_READY, 0);
	scene_switch(scene, 1000 * MS, b, a, nap);
	scene_switch(scene, 1001 * MS, scene->idle, b,
		     pipe); // the last to block, but not the cause
	scene_wake(scene, 2000 * MS, a, 0);
	scene_switch(scene, 2000 * MS, a, scene->idle, 0);
	scene_wake(scene, 2001 * MS, b, a);
	scene_switch(scene, 2002 * MS, b, a, pipe);

	AUTO(parallelism_deinit) struct parallelism parallelism = { 0 };
	parallelism_observe(&parallelism, scene_begin(scene, 4000 * MS));
	scene_play(scene);
	assert_int_equal(parallelism.serial_ns, 2999 * MS);
	AUTO(keyed_deinit) stretch_table stretches = parallelism_stretches(&parallelism);
	assert_int_equal(stretches.count, 2);
	assert_string_equal(pass_actor_name(&scene->pass, stretches.items[0].actor), "b");
	assert_in_range(stretches.items[0].running_ns, 1990 * MS, 2000 * MS);
	assert_string_equal(pass_actor_name(&scene->pass, stretches.items[1].actor), "a");
	assert_in_range(stretches.items[1].length_ns, 990 * MS, 1010 * MS);
	assert_int_equal(stretches.items[1].wait_object.leader, nap);
}

// Of 10,000 waits, every `spacing`th between `from` and `until` is slow.
static struct episode episode_of(struct scene *scene, int from, int until, int spacing)
{
	uint32_t a = scene_add_thread(scene, "a", 1), saver = scene_add_thread(scene, "saver", 2);
	uint32_t disk = scene_wait_object(scene, PROFILERD_WAIT_IO, "log");
	scene->model->threads.items[saver].start_time = 3900 * MS;
	scene->model->threads.items[saver].end_time = 6100 * MS;
	for (int i = 0; i < 10000; i++) {
		bool slow = i >= from && i < until && i % spacing == 0;
		scene_switch(scene, i * MS, scene->idle, a, disk);
		scene_wake(scene, i * MS + (slow ? MS / 2 : MS / 100), a, 0);
		scene_switch(scene, i * MS + MS / 2, a, scene->idle, 0);
	}
	AUTO(wait_timeline_deinit)
	struct wait_timeline timeline = { BY_THREAD, a, .slow_ns = MS / 10 };
	AUTO(wait_sites_deinit) struct wait_sites sites = { scene->model };
	timeline.site = wait_site(&sites, disk, 0);
	wait_timeline_observe(&timeline, scene_begin(scene, 10000 * MS));
	scene_play(scene);
	return wait_timeline_episode(&timeline);
}

static void slow_waits_close_together_are_an_episode(void **state)
{
	struct scene *scene = *state;
	struct episode episode = episode_of(scene, 4000, 6000, 40);
	assert_int_equal(episode.slow_count, 50);
	assert_int_equal(episode.start, 4000 * MS);
	assert_int_equal(episode.end, 5960 * MS + MS / 2);
	assert_string_equal(scene->model->threads.items[episode.companion].name, "saver");
}

static void slow_waits_spread_evenly_are_none(void **state)
{
	assert_int_equal(episode_of(*state, 0, 10000, 200).slow_count, 0);
}

static void queue_depth_is_the_mean_over_time(void **state)
{
	struct scene *scene = *state;
	uint32_t a = scene_add_thread(scene, "a", 1),
		 device = model_intern_device(scene->model, "vda");
	struct io_request first = { 1, 100, 100, 0, 512, 512, 0, device, PROFILERD_IO_READ };
	struct io_request second = { 2, 200, 200, 0, 4096, 4096, 0, device, PROFILERD_IO_WRITE };
	event_list_add(&scene->list,
		       (struct event){ 100, a, .kind = EVENT_IO_BEGIN, .io = &first });
	event_list_add(&scene->list,
		       (struct event){ 200, a, .kind = EVENT_IO_BEGIN, .io = &second });
	event_list_add(&scene->list, (struct event){ 400, a, .kind = EVENT_IO_END, .io = &first });
	event_list_add(&scene->list, (struct event){ 600, a, .kind = EVENT_IO_END, .io = &second });

	AUTO(io_stats_deinit) struct io_stats stats = { 0 };
	io_stats_observe(&stats, scene_begin(scene, 1000));
	scene_play(scene);
	const struct io_figures *figures = &stats.devices.items[0];
	assert_int_equal(figures->request_ns, 700);
	assert_int_equal(figures->busy_ns, 500);
	assert_int_equal(figures->max_depth, 2);
	assert_int_equal(figures->read_bytes, 512);
	assert_int_equal(figures->written_bytes, 4096);
	assert_int_equal(figures->latencies.max_time, 200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(figures_equal_those_of_debug_analyzer),
		SCENE_TEST(a_wait_that_spans_a_loss_is_marked_and_not_measured),
		SCENE_TEST(totals_and_periods_equal_a_count_of_ticks),
		SCENE_TEST(serial_stretches_name_who_ran_or_slept_alone),
		SCENE_TEST(slow_waits_close_together_are_an_episode),
		SCENE_TEST(slow_waits_spread_evenly_are_none),
		SCENE_TEST(queue_depth_is_the_mean_over_time),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

// The index must give what a plain pass over the same range gives.
#include <math.h>

#include "client/analysis/flame.h"
#include "client/analysis/index/heat_map.h"
#include "client/analysis/index/lanes.h"
#include "client/analysis/io_stats.h"
#include "client/analysis/thread_times.h"
#include "client/analysis/waits.h"
#include "client/store/scan.h"
#include "client/web/source.h"
#include "tests/unit/busy_server.h"
#include "tests/unit/unit.h"

#define THREADS 40
#define ROUNDS 12

static struct {
	struct busy_server server;
	char folder[40], path[60];
	struct source source;
	struct error err;
} fixture;

#define SUCCEEDS(call) assert_string_equal((call) < 0 ? fixture.err.message : "", "")

static int set_up(void **state)
{
	fixture.server =
		(struct busy_server){ random_seeded(), 4, THREADS, 500, 560000, 30000, true };
	snprintf(fixture.folder, sizeof(fixture.folder), "/tmp/time-index-test-XXXXXX");
	snprintf(fixture.path, sizeof(fixture.path), "%s/test.db", mkdtemp(fixture.folder));
	struct source *source = &fixture.source;
	source->selection = (struct selection){ BUSY_START, TIME_NEVER };
	return busy_server_write(&fixture.server, fixture.path, &fixture.err)
		       ?: recording_open(fixture.path, &source->recording, &fixture.err)
		       ?: source_init(source, &fixture.err) ?: source_complete(source, &fixture.err);
}

static int tear_down(void **state)
{
	source_deinit(&fixture.source);
	recording_close(fixture.source.recording);
	unlink(fixture.path);
	return rmdir(fixture.folder);
}

// The first is everything. The others have any length, and lie on the grid of the events' times.
static struct selection range_for(int round)
{
	struct random *random = &fixture.server.random;
	uint64_t steps = (uint64_t)(fixture.server.time - BUSY_START) / 500;
	uint64_t length = round ? 1 + random_below(random, steps >> 2 * (round - 1) % 20) : steps;
	int64_t since = BUSY_START + 500 * (int64_t)random_below(random, steps - length + 1);
	return (struct selection){ since, since + 500 * (int64_t)length };
}

struct figures {
	struct pass pass;
	struct thread_times times;
	struct waits waits;
	struct profile profile;
	struct io_stats io;
};

static void figures_deinit(struct figures *figures)
{
	thread_times_deinit(&figures->times);
	waits_deinit(&figures->waits);
	profile_deinit(&figures->profile);
	io_stats_deinit(&figures->io);
	pass_deinit(&figures->pass);
}

static void observe(struct figures *figures, const struct selection *selection)
{
	*figures = (struct figures){ pass_over(source_model(&fixture.source), selection) };
	thread_times_observe(&figures->times, &figures->pass);
	waits_observe(&figures->waits, &figures->pass);
	profile_observe(&figures->profile, &figures->pass, PROFILE_WALL);
	io_stats_observe(&figures->io, &figures->pass);
}

static void read_plainly(struct figures *figures, const struct selection *selection)
{
	observe(figures, selection);
	SUCCEEDS(recording_scan(fixture.source.recording, &figures->pass, &fixture.err));
}

static void assert_same_lengths(const struct histogram *ours, const struct histogram *plain)
{
	assert_int_equal(ours->count, plain->count);
	assert_int_equal(ours->total, plain->total);
	assert_int_equal(ours->max, plain->max);
	int64_t expected = histogram_percentile(plain, 99);
	assert_true(llabs(histogram_percentile(ours, 99) - expected) <= expected / 30);
}

static void assert_same_threads(const struct figures *ours, const struct figures *plain)
{
	AUTO(time_table_deinit) time_table found = thread_times_by(&ours->times, BY_THREAD);
	AUTO(time_table_deinit) time_table expected = thread_times_by(&plain->times, BY_THREAD);
	assert_int_equal(found.count, expected.count);
	ARRAY_FOREACH(&expected, truth) {
		const struct time_figures *row = found.items;
		while (row->key != truth->key)
			row++;
		assert_int_equal(row->state_ns[STATE_RUNNING], truth->state_ns[STATE_RUNNING]);
		assert_int_equal(time_figures_runnable(row), time_figures_runnable(truth));
		assert_int_equal(row->state_ns[STATE_BLOCKED], truth->state_ns[STATE_BLOCKED]);
		assert_int_equal(row->blocks, truth->blocks);
		assert_int_equal(row->preemptions, truth->preemptions);
		assert_int_equal(row->io_bytes, truth->io_bytes);
	}
}

static void any_range_and_threads_give_the_figures_of_a_plain_pass(void **state)
{
	const struct model *model = source_model(&fixture.source);
	for (int round = 0; round < ROUNDS; round++) {
		struct selection selection = range_for(round);
		selection.threads = (const char *const[]){ "pool-[13]" };
		selection.thread_count = round % 2;
		bool threads[THREADS + 1];
		for (uint32_t id = 0; id <= THREADS; id++)
			threads[id] = selection_has_thread(&selection, model, id);
		AUTO(figures_deinit) struct figures ours;
		AUTO(figures_deinit) struct figures plain;
		read_plainly(&plain, &selection);
		observe(&ours, &selection);
		struct index_query query = { selection.since, selection.until, threads };
		SUCCEEDS(time_index_scan(fixture.source.index, &query, &ours.pass, &fixture.err));

		assert_same_threads(&ours, &plain);
		assert_int_equal(ours.profile.total_ns, plain.profile.total_ns);
		assert_int_equal(ours.profile.samples, plain.profile.samples);
		AUTO(wait_table_deinit) wait_table found = waits_by_object(&ours.waits);
		AUTO(wait_table_deinit) wait_table expected = waits_by_object(&plain.waits);
		assert_int_equal(found.count, expected.count);
		for (size_t i = 0; i < expected.count; i++) {
			assert_int_equal(found.items[i].total_ns, expected.items[i].total_ns);
			// Only the index knows that a wait at the range's edge meets a loss beyond
			// it.
			if (round == 0)
				assert_same_lengths(&found.items[i].lengths,
						    &expected.items[i].lengths);
		}
		if (plain.io.devices.count)
			assert_same_lengths(&ours.io.devices.items->latencies,
					    &plain.io.devices.items->latencies);
	}
}

static double mean_of(const struct lane *lane, size_t columns, enum shade shade)
{
	double sum = 0;
	for (size_t i = 0; i < columns; i++)
		sum += lane->columns[i][shade];
	return sum / (double)columns;
}

static void lanes_show_each_share_of_a_thread_and_keep_cpus_busy(void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct selection selection = range_for(round);
		AUTO(figures_deinit) struct figures plain;
		read_plainly(&plain, &selection);
		AUTO(time_table_deinit)
		time_table threads = thread_times_by(&plain.times, BY_THREAD);
		const struct time_figures *truth = &threads.items[round];
		AUTO(lanes_deinit)
		struct lanes lanes = { .column_count = 300, .max_intervals = 300 };
		must(ARRAY_PUSH(&lanes.list, (struct lane){ LANE_THREAD, (uint32_t)truth->key }));
		must(ARRAY_PUSH(&lanes.list, (struct lane){ LANE_CPU, 1 }));
		must(ARRAY_PUSH(&lanes.list, (struct lane){ LANE_TOTAL }));
		struct index_query query = { selection.since, selection.until };
		SUCCEEDS(lanes_fill(&lanes, fixture.source.index, &query, &fixture.err));

		const struct lane *thread = &lanes.list.items[0];
		double length = (double)(selection.until - selection.since);
		assert_true(fabs(mean_of(thread, 300, SHADE_RUNNING) -
				 (double)truth->state_ns[STATE_RUNNING] / length) < 0.005);
		assert_true(fabs(mean_of(thread, 300, SHADE_RUNNABLE) -
				 (double)time_figures_runnable(truth) / length) < 0.005);
		assert_true(fabs(mean_of(thread + 1, 300, SHADE_RUNNING) - 1) < 0.005);
		assert_true(fabs(mean_of(thread + 2, 300, SHADE_RUNNING) - 4) < 0.005);
		assert_true(thread->has_intervals || length > 1e6);
		for (size_t i = 1; thread->has_intervals && i < thread->intervals.count; i++)
			assert_int_equal(thread->intervals.items[i].start,
					 thread->intervals.items[i - 1].end);
	}
}

static uint64_t delays_ending_in(int64_t since, int64_t until)
{
	AUTO(figures_deinit) struct figures figures;
	struct selection selection = { since, until };
	observe(&figures, &selection);
	SUCCEEDS(time_index_scan_ends(fixture.source.index, &(struct index_query){ since, until },
				      &figures.pass, &fixture.err));
	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&figures.times);
	return total.lengths[STATE_WOKEN].count + total.lengths[STATE_PREEMPTED].count;
}

static void each_delay_is_counted_once_in_counters_and_heat_maps(void **state)
{
	int64_t end = fixture.server.time;
	uint64_t all = delays_ending_in(BUSY_START, end);
	assert_in_range(all, fixture.server.switches - 1000, fixture.server.switches);
	for (int round = 0; round < ROUNDS; round++) {
		struct selection range = range_for(round);
		uint64_t inside = delays_ending_in(range.since, range.until), hot = 0;
		assert_int_equal(delays_ending_in(BUSY_START - 1, range.since - 1) + inside +
					 delays_ending_in(range.until + 1, end + 1),
				 all);
		AUTO(array_cleanup) heat_map map = { 0 };
		SUCCEEDS(heat_map_fill(&map, 50, fixture.source.index,
				       &(struct index_query){ range.since, range.until },
				       &fixture.err));
		ARRAY_FOREACH(&map, column) {
			for (size_t row = 0; row < HEAT_ROWS; row++)
				hot += column->counts[HEAT_RUN_QUEUE][row];
		}
		assert_int_equal(hot, inside);
	}
}

static int64_t time_as_leaf(const struct profile *profile, const char *name)
{
	AUTO(array_cleanup) frame_list frames = { 0 };
	int64_t sum = 0;
	ARRAY_FOREACH(&profile->entries, entry) {
		must(stack_expand(profile->observer.pass->model, entry->stack, &frames));
		if (entry->state != STATE_WOKEN && frames.count &&
		    frame_name(profile->observer.pass->model, &frames.items[frames.count - 1]) ==
			    name)
			sum += entry->time_ns;
	}
	return sum;
}

static void an_inverted_flame_graph_begins_with_the_time_of_each_leaf(void **state)
{
	struct selection selection = range_for(0);
	AUTO(figures_deinit) struct figures plain;
	read_plainly(&plain, &selection);
	AUTO(flame_deinit) struct flame flame = { ROOTS_THREAD };
	flame_add(&flame, &plain.profile, &fixture.source.tree, false);
	struct flame_cut cut = { .inverted = true, .resolution = 1000000 };
	AUTO(array_cleanup) flame_boxes boxes = flame_cut_out(&flame, &cut);
	int64_t leaves_ns = 0;
	for (size_t i = 1; i < boxes.count && !boxes.items[i].parent; i++) {
		const struct flame_label *label = &flame.labels.items[boxes.items[i].label];
		leaves_ns += boxes.items[i].times.total_ns;
		if (label->kind == FLAME_USER)
			assert_int_equal(boxes.items[i].times.total_ns,
					 time_as_leaf(&plain.profile, label->name));
	}
	assert_int_equal(leaves_ns, plain.profile.total_ns);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_range_and_threads_give_the_figures_of_a_plain_pass),
		cmocka_unit_test(lanes_show_each_share_of_a_thread_and_keep_cpus_busy),
		cmocka_unit_test(each_delay_is_counted_once_in_counters_and_heat_maps),
		cmocka_unit_test(an_inverted_flame_graph_begins_with_the_time_of_each_leaf),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}

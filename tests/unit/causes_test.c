#include "client/analysis/causes.h"

#include "client/analysis/rivals.h"
#include "tests/unit/random.h"
#include "tests/unit/scene.h"

static const char *const subject[] = { "subject" };

static struct pass *begin(struct scene *scene, int64_t until)
{
	scene->selection = (struct selection){ .threads = subject, .thread_count = 1 };
	return scene_begin(scene, until);
}

static const struct site_causes *site_of(struct causes *causes, uint32_t wait_object)
{
	const struct site_causes *site =
		causes_at(causes, wait_site(&causes->wait_sites, wait_object, 0));
	assert_non_null(site);
	return site;
}

static int64_t charged_to(struct scene *scene, const struct site_causes *site,
			  struct causes *causes, uint32_t thread)
{
	AUTO(culprit_list_deinit) culprit_list culprits = causes_culprits(causes, site);
	int64_t total_ns = 0;
	ARRAY_FOREACH(&culprits, culprit)
		total_ns += scene->pass.actors.items[culprit->crowd.actor].thread == thread
				    ? culprit->crowd.total
				    : 0;
	return total_ns;
}

// The range ends before the events do.
static void play_with_overtime(struct scene *scene, int64_t end)
{
	struct event_batch range = event_list_batch(&scene->list, scene->selection.until);
	while (range.count && range.events[range.count - 1].time > range.time)
		range.count--;
	struct event_batch rest = { range.events + range.count,
				    scene->list.events.count - range.count, end };
	pass_feed(&scene->pass, &range);
	pass_begin_overtime(&scene->pass);
	pass_feed(&scene->pass, &rest);
	pass_finish(&scene->pass, end);
}

struct lock_queue {
	uint32_t holder, late, lock, timer;
};

static struct lock_queue pass_a_lock_on(struct scene *scene)
{
	uint32_t stuck = scene_add_thread(scene, "subject", 1),
		 holder = scene_add_thread(scene, "holder", 2);
	uint32_t late = scene_add_thread(scene, "late", 3);
	uint32_t lock = scene_wait_object(scene, PROFILERD_WAIT_FUTEX, "lock");
	uint32_t timer = scene_wait_object(scene, PROFILERD_WAIT_SLEEP, "");
	scene_find(scene, holder, B_THREAD_WAITING, timer);
	scene_find(scene, stuck, B_THREAD_RUNNING, 0);
	scene_find(scene, late, B_THREAD_READY, 0);
	scene_switch(scene, 100, late, stuck, lock);
	scene_switch(scene, 700, scene->idle, late, lock); // It was busy, without the lock.
	scene_wake(scene, 900, holder, 0);
	scene_switch(scene, 900, holder, scene->idle, 0);
	scene_wake(scene, 950, late, holder);
	scene_switch(scene, 950, late, holder, timer);
	scene_wake(scene, 1000, stuck, late);
	return (struct lock_queue){ holder, late, lock, timer };
}

static void a_lock_that_is_passed_on_leads_back_to_its_first_holder(void **state)
{
	struct scene *scene = *state;
	struct lock_queue queue = pass_a_lock_on(scene);
	AUTO(causes_deinit) struct causes causes = { 0 };
	causes_observe(&causes, begin(scene, 1000));
	scene_play(scene);

	const struct site_causes *site = site_of(&causes, queue.lock);
	assert_int_equal(charged_to(scene, site, &causes, queue.holder), 850);
	assert_int_equal(charged_to(scene, site, &causes, queue.late), 50);
	AUTO(culprit_list_deinit) culprit_list culprits = causes_culprits(&causes, site);
	assert_int_equal(culprits.items[0].indirect_waits, 1);
	assert_int_equal(culprits.items[0].doings.items[0].wait_object, queue.timer);
	assert_int_equal(culprits.items[0].doings.items[0].total_ns, 800);
}

static void a_wait_that_outlasts_the_range_is_traced_but_charged_only_within_it(void **state)
{
	struct scene *scene = *state;
	struct lock_queue queue = pass_a_lock_on(scene);
	AUTO(causes_deinit) struct causes causes = { 0 };
	causes_observe(&causes, begin(scene, 500));
	play_with_overtime(scene, 1000);

	const struct site_causes *site = site_of(&causes, queue.lock);
	assert_int_equal(site->open_ns, 0);
	assert_int_equal(site->actors.count, 1);
	assert_int_equal(charged_to(scene, site, &causes, queue.holder), 400);
}

static void a_backend_is_charged_only_while_the_server_waits_for_it(void **state)
{
	struct scene *scene = *state;
	uint32_t client = scene_add_thread(scene, "subject", 1),
		 server = scene_add_thread(scene, "server", 2);
	uint32_t backend = scene_add_thread(scene, "backend", 3);
	uint32_t pipe = scene_wait_object(scene, PROFILERD_WAIT_OTHER, "pipe");
	scene_find(scene, client, B_THREAD_WAITING, pipe);
	scene_find(scene, server, B_THREAD_RUNNING, 0);
	scene_find(scene, backend, B_THREAD_RUNNING, 0);
	scene_switch(scene, 600, scene->idle, server, pipe);
	scene_wake(scene, 800, server, backend);
	scene_switch(scene, 810, server, scene->idle, 0);
	scene_wake(scene, 1000, client, server);

	AUTO(causes_deinit) struct causes causes = { 0 };
	causes_observe(&causes, begin(scene, 1000));
	scene_play(scene);
	assert_int_equal(charged_to(scene, site_of(&causes, pipe), &causes, backend), 200);
	assert_int_equal(charged_to(scene, site_of(&causes, pipe), &causes, server), 800);
}

static void a_busy_thread_is_a_rival_for_the_cpu_but_no_cause_of_a_sleep(void **state)
{
	struct scene *scene = *state;
	uint32_t sleeper = scene_add_thread(scene, "subject", 1),
		 busy = scene_add_thread(scene, "busy", 2);
	uint32_t timer = scene_wait_object(scene, PROFILERD_WAIT_SLEEP, "");
	scene_find(scene, sleeper, B_THREAD_WAITING, timer);
	scene_find(scene, busy, B_THREAD_RUNNING, 0);
	scene_wake(scene, 700, sleeper, 0);
	scene_switch(scene, 1000, sleeper, busy, 0);

	AUTO(causes_deinit) struct causes causes = { 0 };
	AUTO(rivals_deinit) struct rivals rivals = { 0 };
	causes_observe(&causes, begin(scene, 1000));
	rivals_observe(&rivals, &scene->pass);
	scene_play(scene);
	assert_int_equal(site_of(&causes, timer)->interrupt_ns, 700);
	assert_int_equal(site_of(&causes, timer)->actors.count, 0);
	AUTO(keyed_deinit) crowd_table ahead = rivals_of(&rivals, BY_STACK, 0);
	assert_int_equal(ahead.count, 1);
	assert_string_equal(pass_actor_name(&scene->pass, ahead.items[0].actor), "busy");
	assert_int_equal(ahead.items[0].total, 300);
}

#define THREADS 6
#define TICKS 300000

static void every_wait_is_accounted_for_once_in_bounded_memory(void **state)
{
	struct scene *scene = *state;
	struct random random = random_seeded();
	uint32_t threads[THREADS], lock = scene_wait_object(scene, PROFILERD_WAIT_FUTEX, "lock");
	uint32_t pipe = scene_wait_object(scene, PROFILERD_WAIT_OTHER, "pipe");
	bool blocked[THREADS] = { 0 };
	for (int i = 0; i < THREADS; i++) {
		threads[i] = scene_add_thread(scene, i < 2 ? "subject" : "other", i + 1);
		scene_find(scene, threads[i], i ? B_THREAD_READY : B_THREAD_RUNNING, 0);
	}
	int64_t blocked_ns = 0, until = TICKS / 2 + (int64_t)random_below(&random, TICKS / 2);
	size_t running = 0;
	for (int64_t time = 1; time < TICKS; time++) {
		size_t chosen = random_below(&random, THREADS);
		if (blocked[chosen]) {
			scene_wake(scene, time, threads[chosen],
				   random_below(&random, 4) ? threads[running] : 0);
			blocked[chosen] = false;
		} else if (chosen != running) {
			uint32_t object = (uint32_t[]){ 0, lock, pipe }[random_below(&random, 3)];
			scene_switch(scene, time, threads[chosen], threads[running], object);
			blocked[running] = object;
			running = chosen;
		}
		blocked_ns += time < until ? blocked[0] + blocked[1] : 0;
	}

	AUTO(causes_deinit) struct causes causes = { 0 };
	causes_observe(&causes, begin(scene, until));
	play_with_overtime(scene, TICKS);
	ARRAY_FOREACH(&causes.sites, site) {
		assert_int_equal(site->unknown_ns + site->skipped_ns, 0);
		blocked_ns -= site->interrupt_ns + site->open_ns;
		AUTO(culprit_list_deinit) culprit_list culprits = causes_culprits(&causes, site);
		ARRAY_FOREACH(&culprits, culprit)
			ARRAY_FOREACH(&culprit->doings, doing)
				blocked_ns -= doing->total_ns;
	}
	assert_int_equal(blocked_ns, 0);
	ARRAY_FOREACH(&causes.history.threads, thread)
		assert_in_range(thread->steps.capacity, 0, 1024);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(a_lock_that_is_passed_on_leads_back_to_its_first_holder),
		SCENE_TEST(a_wait_that_outlasts_the_range_is_traced_but_charged_only_within_it),
		SCENE_TEST(a_backend_is_charged_only_while_the_server_waits_for_it),
		SCENE_TEST(a_busy_thread_is_a_rival_for_the_cpu_but_no_cause_of_a_sleep),
		SCENE_TEST(every_wait_is_accounted_for_once_in_bounded_memory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

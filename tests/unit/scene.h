// A made-up recording for the analyses: threads, and the events that a test adds in time order.
#pragma once

#include "client/analysis/pass.h"
#include "client/model/event_list.h"
#include "tests/unit/unit.h"

struct scene {
	struct model *model;
	struct event_list list;
	struct selection selection;
	struct pass pass;
	uint32_t idle;
};

static inline uint32_t scene_add_thread(struct scene *scene, const char *name, int32_t tid)
{
	uint32_t team = model_put_team(
		scene->model,
		(struct team){ .pid = MAX(tid, 0), .name = name, .end_time = TIME_NEVER });
	return model_put_thread(scene->model, (struct thread){ .tid = tid,
							       .pid = MAX(tid, 0),
							       .team = team,
							       .flags = PROFILERD_TASK_PRESENT,
							       .end_time = TIME_NEVER,
							       .name = name });
}

static inline int scene_create(void **state)
{
	struct scene *scene = *state = calloc(1, sizeof(*scene));
	if (!scene || !(scene->model = model_create()))
		return -1;
	scene->model->info.flags = HAS_SCHEDULING | HAS_SAMPLES | HAS_IO;
	scene->model->info.interval_ns = 1000;
	scene->idle = scene_add_thread(scene, "idle thread 1", -1);
	return 0;
}

static inline int scene_destroy(void **state)
{
	struct scene *scene = *state;
	pass_deinit(&scene->pass);
	event_list_deinit(&scene->list);
	model_destroy(scene->model);
	free(scene);
	return 0;
}

#define SCENE_TEST(test) cmocka_unit_test_setup_teardown(test, scene_create, scene_destroy)

static inline uint32_t scene_wait_object(struct scene *scene, enum profilerd_wait_kind kind,
					 const char *name)
{
	return model_intern_wait_object(scene->model,
					(struct wait_object){ .kind = kind, .name = name });
}

static inline void scene_find(struct scene *scene, uint32_t thread, uint8_t state,
			      uint32_t wait_object)
{
	event_list_add(&scene->list, (struct event){ .thread = thread,
						     .kind = EVENT_THREAD_STATE,
						     .state = state,
						     .found.wait_object = wait_object });
}

// `previous` blocks on `wait_object`, or with 0 is preempted.
static inline void scene_switch(struct scene *scene, int64_t time, uint32_t next, uint32_t previous,
				uint32_t wait_object)
{
	event_list_add(&scene->list,
		       (struct event){ .time = time,
				       .thread = next,
				       .kind = EVENT_SWITCH,
				       .state = wait_object ? B_THREAD_WAITING : B_THREAD_READY,
				       .switched = { previous, wait_object } });
}

// Without a waker, an interrupt does it.
static inline void scene_wake(struct scene *scene, int64_t time, uint32_t thread, uint32_t waker)
{
	event_list_add(&scene->list,
		       (struct event){ .time = time,
				       .thread = thread,
				       .kind = EVENT_WAKEUP,
				       .wakeup = { .waker = waker, .by_interrupt = !waker } });
}

// Observers are added between these two.
static inline struct pass *scene_begin(struct scene *scene, int64_t until)
{
	scene->selection.until = scene->model->info.end_time = until;
	scene->pass = pass_over(scene->model, &scene->selection);
	return &scene->pass;
}

static inline void scene_play(struct scene *scene)
{
	struct event_batch batch = event_list_batch(&scene->list, scene->selection.until);
	pass_feed(&scene->pass, &batch);
	pass_finish(&scene->pass, scene->selection.until);
}

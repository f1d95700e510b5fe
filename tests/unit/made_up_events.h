// A model and a stream of random but coherent events, for the tests of the store.
#pragma once

#include <string.h>

#include "client/model/event_list.h"
#include "client/model/model.h"
#include "tests/unit/random.h"
#include "tests/unit/unit.h"

#define MADE_UP_CPUS 300
#define MADE_UP_START 1000000000

// Every table gets `size` rows.
static inline struct model *made_up_model(uint32_t size)
{
	struct model *model = model_create();
	model_set_info(model, (struct capture_info){ .start_time = MADE_UP_START,
						     .cpus = MADE_UP_CPUS,
						     .flags = PROFILERD_ALL_EVENTS,
						     .exit_status = -1,
						     .host = "example" });
	model_add_clocks(model, (struct clock_reading){ MADE_UP_START, 5, 1700000000000000000 });
	for (uint32_t i = 1; i <= size; i++) {
		char name[32];
		snprintf(name, sizeof(name), "name %u", i);
		int32_t pid = (int32_t)(1000 + i);
		uint32_t team = model_put_team(
			model, (struct team){ .pid = pid,
					      .parent = i / 2,
					      .exit_code = -1,
					      .cgroup = model_intern_cgroup(model, name),
					      .end_time = TIME_NEVER,
					      .name = name,
					      .args = name });
		model_put_thread(model, (struct thread){ .tid = pid,
							 .pid = pid,
							 .team = team,
							 .end_time = TIME_NEVER,
							 .name = name });
		uint32_t file =
			model_intern_file(model, (struct file){ name, "abcd", FILE_PROGRAM });
		struct frame frame = { model_intern_function(model,
							     (struct function){ name, file, true }),
				       model_intern_source(model, name), i };
		uint32_t location = model_intern_location(model, file, 0x1000 * i, &frame, 1);
		model_intern_stack(model, (struct stack){ i / 3, location });
		model_intern_wait_object(model,
					 (struct wait_object){ i % 5, pid, i, "futex", name });
		model_intern_device(model, name);
	}
	return model;
}

// Small numbers are the likeliest, but any size comes.
static inline uint64_t made_up_number(struct random *random, unsigned bits)
{
	return random_next(random) >> (63 - random_below(random, bits));
}

static inline uint32_t made_up_id(struct random *random, size_t rows)
{
	return (uint32_t)(made_up_number(random, 14) % rows);
}

static inline void made_up_detail(struct random *random, const struct model *model,
				  struct event *event, union event_detail *detail)
{
	memset(detail, 0, sizeof(*detail));
	event->detail = detail;
	uint64_t a = made_up_number(random, 64), b = made_up_number(random, 64);
	if (event->kind == EVENT_THREAD_SNAPSHOT) {
		detail->thread_snapshot = (struct profilerd_thread_snapshot){
			0,     0,     0,     (uint32_t)a, (uint8_t)b, 1, 2, 3, a, b,	      a + 1,
			b + 1, a + 2, b + 2, a + 3,	  b + 3,      4, 5, 6, 7, (uint32_t)b
		};
	} else if (event->kind == EVENT_TASK_SNAPSHOT) {
		detail->task_snapshot =
			(struct profilerd_task_snapshot){ 0, 0, 0,     (uint32_t)a, 1,
							  a, b, a + 1, b + 1,	    2 };
		event->task.team = made_up_id(random, model->teams.count);
	} else {
		detail->io = (struct io_request){ a % 7,
						  event->time - 5000,
						  event->time - (int64_t)(b % 99),
						  (int64_t)b,
						  a,
						  b,
						  (int32_t)a,
						  made_up_id(random, model->devices.count),
						  a % 4,
						  b % 16 };
	}
}

// Appends events of every kind but losses. Returns the time of the last.
static inline int64_t made_up_events(struct random *random, const struct model *model, int64_t time,
				     size_t count, struct event_list *list)
{
	static const uint8_t states[] = { B_THREAD_READY, B_THREAD_WAITING, B_THREAD_EXITING };
	while (count--) {
		uint64_t kind = random_below(random, 4 * EVENT_KIND_COUNT),
			 bits = random_next(random);
		if (kind >= EVENT_KIND_COUNT || kind == EVENT_LOSS)
			kind = bits >> 63 ? EVENT_SWITCH : EVENT_WAKEUP;
		time += 1 + (int64_t)made_up_number(random, 20);
		struct event event = { time, 1 + made_up_id(random, model->threads.count - 1),
				       (uint16_t)made_up_id(random, MADE_UP_CPUS), (uint8_t)kind };
		uint32_t other = made_up_id(random, model->threads.count);
		uint32_t stack = made_up_id(random, model->stacks.count);
		uint32_t object = made_up_id(random, model->wait_objects.count);
		union event_detail detail;
		if (kind == EVENT_SWITCH || kind == EVENT_THREAD_STATE)
			event.state = states[bits % 3];
		if (kind == EVENT_SWITCH)
			event.switched = (__typeof__(event.switched)){ other, object, (uint8_t)bits,
								       bits & 256 };
		else if (kind == EVENT_WAKEUP)
			event.wakeup = (__typeof__(event.wakeup)){ other, stack, (uint8_t)bits,
								   bits & 256, bits & 512 };
		else if (kind == EVENT_THREAD_STATE)
			event.found = (__typeof__(event.found)){ time - (int64_t)(bits >> 44),
								 object, stack };
		else if (kind == EVENT_SAMPLE || kind == EVENT_BLOCKED_STACK)
			event.sample =
				(__typeof__(event.sample)){ stack,
							    (uint32_t)made_up_number(random, 32) };
		else if (kind == EVENT_EXEC)
			event.team = other;
		else if (kind >= EVENT_IO_BEGIN)
			made_up_detail(random, model, &event, &detail);
		event_list_add_copy(list, event);
	}
	return time;
}

#define ASSERT_SAME(member) assert_int_equal(a->member, b->member)

static inline void assert_same_event(const struct event *a, const struct event *b)
{
	ASSERT_SAME(kind);
	ASSERT_SAME(time);
	ASSERT_SAME(thread);
	ASSERT_SAME(cpu);
	ASSERT_SAME(state);
	if (a->kind == EVENT_SWITCH) {
		assert_memory_equal(&a->switched, &b->switched, 2 * sizeof(uint32_t) + 2);
	} else if (a->kind == EVENT_WAKEUP) {
		assert_memory_equal(&a->wakeup, &b->wakeup, 2 * sizeof(uint32_t) + 3);
	} else if (a->kind == EVENT_THREAD_STATE) {
		assert_memory_equal(&a->found, &b->found, sizeof(a->found));
	} else if (a->kind == EVENT_SAMPLE || a->kind == EVENT_BLOCKED_STACK) {
		assert_memory_equal(&a->sample, &b->sample, sizeof(a->sample));
	} else if (a->kind == EVENT_EXEC) {
		ASSERT_SAME(team);
	} else if (a->kind == EVENT_THREAD_SNAPSHOT) {
		assert_memory_equal(a->detail, b->detail, sizeof(*a->thread_snapshot));
	} else if (a->kind == EVENT_TASK_SNAPSHOT) {
		ASSERT_SAME(task.team);
		assert_memory_equal(a->detail, b->detail, sizeof(*a->task.snapshot));
	} else if (a->kind >= EVENT_IO_BEGIN) {
		assert_memory_equal(a->detail, b->detail, offsetof(struct io_request, flags) + 2);
	}
}

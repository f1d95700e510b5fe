// Writes a made-up recording of a busy server: threads wake each other at random, run on a tree of
// many stacks, and submit IO. Some events share a time, and a few waits are very long.
#pragma once

#include "client/analysis/pass.h"
#include "client/model/event_list.h"
#include "client/store/writer.h"
#include "tests/unit/random.h"

#define BUSY_START 1000000000
#define BUSY_MAX_CPUS 64
#define BUSY_WAIT_SITES 4

// The caller sets the members above the gap.
struct busy_server {
	struct random random;
	uint32_t cpus, threads, stacks;
	uint64_t switches, samples;
	bool loses_events;

	struct model *model;
	struct event_list list;
	int64_t time;
	uint32_t running[BUSY_MAX_CPUS];
	ARRAY(uint32_t) ready, blocked;
};

static inline uint32_t busy_below(struct busy_server *server, size_t limit)
{
	return (uint32_t)random_below(&server->random, limit);
}

// Low numbers are far likelier, as hot stacks are.
static inline uint32_t busy_skewed(struct busy_server *server, size_t limit)
{
	return busy_below(server, 1 + busy_below(server, 1 + busy_below(server, limit)));
}

static inline void busy_add_stacks(struct busy_server *server)
{
	struct model *model = server->model;
	uint32_t file =
		model_intern_file(model, (struct file){ "/usr/bin/server", "", FILE_PROGRAM });
	uint32_t functions = server->stacks / 20 + 1;
	for (uint32_t i = 0; i < 3 * functions; i++) {
		char name[40];
		snprintf(name, sizeof(name), "server::step_%u()", i / 3);
		struct frame frame = { model_intern_function(
			model, (struct function){ name, file, true }) };
		model_intern_location(model, file, 16 * (uint64_t)i, &frame, 1);
	}
	for (uint32_t id = 1; id <= server->stacks; id = (uint32_t)model->stacks.count)
		model_intern_stack(
			model,
			(struct stack){ id < 8 ? id - 1 : id / 2 + busy_below(server, id / 2),
					1 + busy_below(server, 3 * (size_t)functions) });
}

static inline void busy_add_threads(struct busy_server *server)
{
	struct model *model = server->model;
	uint32_t team = 0;
	for (uint32_t i = 0; i < server->threads; i++) {
		char name[16];
		snprintf(name, sizeof(name), "pool-%u", i % 4);
		int32_t tid = (int32_t)(1000 + i), pid = tid - (int32_t)(i % 25);
		if (tid == pid)
			team = model_put_team(model, (struct team){ .pid = pid,
								    .end_time = TIME_NEVER,
								    .name = "server" });
		uint32_t id = model_put_thread(model, (struct thread){ 0, tid, pid, team,
								       PROFILERD_TASK_PRESENT, 0,
								       TIME_NEVER, name });
		bool runs = i < server->cpus;
		event_list_add(&server->list,
			       (struct event){ BUSY_START, id, (uint16_t)(runs ? i : 0),
					       EVENT_THREAD_STATE,
					       runs ? B_THREAD_RUNNING : B_THREAD_WAITING });
		if (runs)
			server->running[i] = id;
		else
			must(ARRAY_PUSH(&server->blocked, id));
	}
	for (uint32_t kind = 0; kind < BUSY_WAIT_SITES; kind++)
		model_intern_wait_object(model, (struct wait_object){ kind, .syscall = "call" });
	model_intern_device(model, "disk");
}

static inline void busy_wake(struct busy_server *server, uint16_t cpu)
{
	size_t place = server->blocked.count - 1 - busy_skewed(server, server->blocked.count);
	uint32_t thread = server->blocked.items[place];
	server->blocked.items[place] = server->blocked.items[--server->blocked.count];
	must(ARRAY_PUSH(&server->ready, thread));
	event_list_add(&server->list,
		       (struct event){ server->time, thread, cpu, EVENT_WAKEUP,
				       .wakeup = { server->running[cpu], 20 + thread % 8 } });
}

static inline void busy_switch(struct busy_server *server, uint16_t cpu)
{
	uint32_t *next = &server->ready.items[busy_below(server, server->ready.count)];
	uint32_t previous = TAKE(server->running[cpu], *next);
	bool blocks = busy_below(server, 10);
	event_list_add(
		&server->list,
		(struct event){
			server->time, *next, cpu, EVENT_SWITCH,
			blocks ? B_THREAD_WAITING : B_THREAD_READY,
			.switched = { previous,
				      blocks ? 1 + busy_skewed(server, BUSY_WAIT_SITES) : 0 } });
	*next = blocks ? server->ready.items[--server->ready.count] : previous;
	if (blocks)
		must(ARRAY_PUSH(&server->blocked, previous));
}

static inline void busy_step(struct busy_server *server, uint64_t number)
{
	uint16_t cpu = (uint16_t)busy_below(server, server->cpus);
	if (server->ready.count < 3)
		busy_wake(server, cpu);
	server->time += (int64_t)busy_skewed(server, 200) * 500;
	struct event event = { server->time, server->running[cpu], cpu };
	if ((number + 1) * server->samples / server->switches >
	    number * server->samples / server->switches) {
		event.kind = EVENT_SAMPLE;
		event.sample.stack = 1 + busy_skewed(server, server->stacks);
		event.sample.weight = 1;
		event_list_add(&server->list, event);
	} else if (number % 97 == 0) {
		struct io_request io = { .start_time = server->time -
						       1000 * (int64_t)busy_skewed(server, 9000),
					 .transferred = 4096,
					 .device = 1 };
		event.kind = EVENT_IO_END;
		event.io = &io;
		event_list_add_copy(&server->list, event);
	}
	busy_switch(server, cpu);
	if (server->loses_events && number == server->switches / 2) {
		struct loss loss = { server->time, server->time - 2000000, server->time, 7,
				     HAS_SCHEDULING };
		event_list_add(&server->list,
			       (struct event){ server->time, .kind = EVENT_LOSS,
					       .loss = model_add_loss(server->model, loss) });
	}
}

static inline int busy_server_write(struct busy_server *server, const char *path, struct error *err)
{
	AUTO(model_cleanup) struct model *model = server->model = model_create();
	model_set_info(model, (struct capture_info){ .start_time = server->time = BUSY_START,
						     .flags = HAS_SAMPLES | HAS_SCHEDULING | HAS_IO,
						     .cpus = server->cpus,
						     .online_cpus = server->cpus,
						     .interval_ns = 1000000,
						     .scope = "system" });
	model_add_clocks(model,
			 (struct clock_reading){ BUSY_START, BUSY_START, 1700000000000000000 });
	busy_add_stacks(server);
	busy_add_threads(server);
	AUTO(recording_writer_cleanup) struct recording_writer *writer = NULL;
	int result = recording_writer_create(path, NULL, &writer, err)
			     ?: recording_writer_begin(writer, model, NULL, err);
	for (uint64_t number = 0; number < server->switches && result == 0; number++) {
		busy_step(server, number);
		if (server->list.events.count < 1000 && number + 1 < server->switches)
			continue;
		struct event_batch batch =
			event_list_batch(&server->list, model->info.end_time = server->time);
		result = recording_writer_add(writer, &batch, err);
		event_list_clear(&server->list);
	}
	event_list_deinit(&server->list);
	free(server->ready.items);
	free(server->blocked.items);
	return result ?: recording_writer_finish(writer, err);
}

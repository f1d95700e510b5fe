// Whatever a Haiku file or folded text holds, its events must be fit to store and to analyse.
#include "client/import/import.h"

#include <assert.h>

#include "client/analysis/profile.h"

// Each sample is an event, and a few digits ask for millions.
#define EVENTS_CHECKED 20000

struct check {
	struct import import;
	struct pass pass;
	struct profile profile;
	int64_t time;
	size_t count;
};

static int check_batch(struct import *import, const struct event_batch *batch, struct error *err)
{
	struct check *check = CONTAINER_OF(import, struct check, import);
	const struct model *model = import->model;
	for (size_t i = 0; i < batch->count; i++) {
		const struct event *event = &batch->events[i];
		assert(event->time >= MAX(check->time, model->info.start_time));
		assert(event->time <= model->info.end_time && event->cpu < model->info.cpus);
		assert(event->thread && event->thread < model->threads.count);
		check->time = event->time;
	}
	pass_feed(&check->pass, batch);
	return (check->count += batch->count) < EVENTS_CHECKED ? 0 : -E2BIG;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	AUTO(model_cleanup) struct model *model = model_create();
	struct selection everything = { .until = TIME_NEVER };
	struct check check = { { "input", model, 1000, check_batch },
			       pass_over(model, &everything) };
	profile_observe(&check.profile, &check.pass, PROFILE_WALL);
	struct cursor input = cursor_over(bytes, size);
	struct error err;
	if (import_is_haiku(input))
		import_haiku(&check.import, input, &err);
	else
		import_folded(&check.import, input, &err);
	profile_deinit(&check.profile);
	pass_deinit(&check.pass);
	return 0;
}

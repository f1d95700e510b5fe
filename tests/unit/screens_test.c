// Every screen, on recordings whose events make no sense together, as after losses or damage.
#include "client/report/report.h"

#include "client/analysis/groups.h"
#include "client/report/summary.h"
#include "client/store/writer.h"
#include "tests/unit/random.h"
#include "tests/unit/scene.h"

#define ROUNDS 12
#define THREADS 9
#define STACKS 20
#define DIRECTORY "/tmp/profilerd-screens-XXXXXX"

static uint32_t any_of(struct random *random, size_t count)
{
	return (uint32_t)random_below(random, count);
}

static void add_rows(struct scene *scene, struct random *random)
{
	static const char *const names[] = { "",	  "7",		"pool-1",   "pool-2",
					     "\x1b[2J\n", "std::lock<", "operator", "(>)<(" };
	struct model *model = scene->model;
	for (int32_t i = 1; i < THREADS; i++)
		scene_add_thread(scene, names[any_of(random, ARRAY_SIZE(names))], i);
	for (uint64_t i = 0; i < STACKS; i++) {
		const char *name = names[any_of(random, ARRAY_SIZE(names))];
		uint32_t file =
			model_intern_file(model, (struct file){ name, "", any_of(random, 4) });
		struct frame frame = { model_intern_function(
					       model, (struct function){ name, file, i % 3 }),
				       0, any_of(random, 3) };
		uint32_t caller = any_of(random, model->stacks.count);
		model_intern_stack(model,
				   (struct stack){ caller,
						   model_intern_location(model, file, i, &frame, 1),
						   caller ? model->stacks.items[caller].end
							  : any_of(random, 4) });
		scene_wait_object(scene, any_of(random, PROFILERD_WAIT_POLL + 1), name);
	}
	model_intern_device(model, "vda");
}

static void add_event(struct scene *scene, struct random *random, int64_t time)
{
	static const uint8_t kinds[] = { EVENT_SWITCH, EVENT_SWITCH,	    EVENT_SWITCH,
					 EVENT_WAKEUP, EVENT_WAKEUP,	    EVENT_WAKEUP,
					 EVENT_SAMPLE, EVENT_THREAD_STATE,  EVENT_THREAD_END,
					 EVENT_EXEC,   EVENT_BLOCKED_STACK, EVENT_IO_BEGIN,
					 EVENT_IO_END };
	const struct model *model = scene->model;
	uint32_t other = any_of(random, model->threads.count),
		 stack = any_of(random, model->stacks.count);
	uint32_t object = any_of(random, model->wait_objects.count);
	struct event event = { time, any_of(random, model->threads.count), any_of(random, 2),
			       kinds[any_of(random, ARRAY_SIZE(kinds))],
			       any_of(random, 2) ? B_THREAD_WAITING
						 : any_of(random, B_THREAD_EXITING + 1) };
	struct io_request request = { other,
				      0,
				      any_of(random, time + 1),
				      0,
				      512,
				      stack,
				      (int32_t)other % 2,
				      any_of(random, 2),
				      any_of(random, 4) };
	if (event.kind == EVENT_SWITCH)
		event.switched = (__typeof__(event.switched)){ other, object };
	else if (event.kind == EVENT_WAKEUP)
		event.wakeup = (__typeof__(event.wakeup)){ other, stack };
	else if (event.kind == EVENT_THREAD_STATE)
		event.found = (__typeof__(event.found)){ request.start_time, object, stack };
	else if (event.kind == EVENT_EXEC)
		event.team = any_of(random, model->teams.count);
	else if (event_set_of(event.kind) == EVENTS_IO)
		event.io = &request;
	else
		event.sample = (__typeof__(event.sample)){ stack, any_of(random, 3) };
	event_list_add_copy(&scene->list, event);
}

static void write_recording(const char *path, struct random *random, int events)
{
	void *state;
	assert_int_equal(scene_create(&state), 0);
	struct scene *scene = state;
	add_rows(scene, random);
	int64_t time = 1;
	for (int i = 0; i < events; i++)
		add_event(scene, random, time += any_of(random, 2) ? 0 : any_of(random, 100000));
	model_set_info(scene->model, (struct capture_info){ 1, time, scene->model->info.flags, 2, 2,
							    1000, 1, .finished = true });

	struct error err = { "" };
	AUTO(recording_writer_cleanup) struct recording_writer *writer = NULL;
	struct event_batch batch = event_list_batch(&scene->list, time);
	int result = recording_writer_create(path, NULL, &writer, &err) ?: recording_writer_begin(writer, scene->model, NULL, &err)
		?: recording_writer_add(writer, &batch, &err) ?: recording_writer_finish(writer, &err);
	assert_string_equal(result < 0 ? err.message : "", "");
	scene_destroy(&state);
}

// One more view than `report` has stands for why, and the next for diff.
static void write_screen(struct recording *recording, struct report_options options, FILE *out)
{
	const struct capture_info *info = &recording_model(recording)->info;
	struct selection selections[2] = { { info->start_time, info->end_time },
					   { info->end_time / 2 + 1, info->end_time } };
	struct error err = { "" };
	AUTO(page_deinit) struct page page = out ? page_for_text(out) : page_for_json();
	int result;
	if (options.view <= VIEW_PROCS)
		result = report_write(recording, &selections[options.limit == 0], &options, &page,
				      &err);
	else if (options.view == VIEW_PROCS + 1)
		result = why_write(recording, selections, options.by % 2 ? "*" : NULL, &options,
				   &page, &err);
	else
		result = diff_write((struct recording *[]){ recording, recording }, selections,
				    &options, &page, &err);
	assert_string_equal(result < 0 && result != -ESRCH ? err.message : "", "");
	assert_int_equal(page.depth, 0);
}

static void write_screens(const char *path, FILE *out)
{
	struct error err = { "" };
	AUTO(recording_cleanup) struct recording *recording = NULL;
	assert_int_equal(recording_open(path, &recording, &err)
				 ?: recording_load(recording, INT64_MIN, INT64_MAX, &err),
			 0);
	assert_int_equal(summary_print(recording, out, &err), 0);
	for (int view = 0; view <= VIEW_PROCS + 2; view++) {
		for (int by = REPORT_DEFAULT; by <= BY_STACK; by++) {
			write_screen(recording,
				     (struct report_options){ view, by, .limit = REPORT_DEFAULT },
				     out);
			write_screen(recording, (struct report_options){ view, by, .limit = 0 },
				     by % 2 ? out : NULL);
		}
	}
}

static void nonsense_gives_screens_that_end_and_hold_no_escapes(void **state)
{
	struct random random = random_seeded();
	for (int round = 0; round < ROUNDS; round++) {
		char directory[] = DIRECTORY, path[sizeof(DIRECTORY "/x.db")];
		snprintf(path, sizeof(path), "%s/x.db", mkdtemp(directory));
		write_recording(path, &random, round * round * 10);

		AUTO_FREE char *text = NULL;
		size_t length;
		FILE *out = open_memstream(&text, &length);
		write_screens(path, out);
		fclose(out);
		unlink(path);
		rmdir(directory);
		assert_non_null(strstr(text, "no events lost"));
		assert_null(strchr(text, '\x1b'));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nonsense_gives_screens_that_end_and_hold_no_escapes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

// Names generated code, and watches the processes that make it for code that takes another's place.
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/id_map.h"
#include "client/model/name_jobs.h"

#define POLL_NS (JIT_POLL_INTERVAL_MS * NS_PER_MS)

// A location whose name can still turn up, or be replaced.
struct generated_location {
	uint64_t address;
	int64_t time;
	uint32_t row;
	bool named;
};

struct generator {
	uint32_t number;
	struct jit_symbols *symbols;
	int64_t polled_at;
	ARRAY(struct generated_location) locations;
};

struct jit_namer {
	struct symbolizer *symbolizer;
	struct id_map generators;
	int64_t now;
	uint32_t model_number;
};

static void destroy_generator(struct generator *generator)
{
	jit_symbols_destroy(generator->symbols);
	free(generator->locations.items);
	free(generator);
}

static void destroy(void *state)
{
	struct jit_namer *namer = state;
	ID_MAP_FOREACH(&namer->generators, entry)
		destroy_generator(entry->pointer);
	id_map_deinit(&namer->generators);
	symbolizer_destroy(namer->symbolizer);
	free(namer);
}

static void *create(const char *socket_path)
{
	AUTO_FREE struct jit_namer *namer = calloc(1, sizeof(*namer));
	return namer && (namer->symbolizer = symbolizer_create(NULL)) ? TAKE_PTR(namer) : NULL;
}

// Returns whether the location's name is still open to change.
static bool review_location(struct jit_namer *namer, struct generator *generator,
			    struct generated_location *location, bool is_new,
			    name_answer_list *answers)
{
	int64_t until;
	const struct symbol *symbol =
		jit_symbols_lookup(generator->symbols, location->address, location->time, &until);
	if (is_new || (!location->named && symbol_is_named(symbol)))
		name_answer_add_location(answers,
					 &(struct name_job){ .row = location->row,
							     .model_number = namer->model_number },
					 location->address, symbol);
	location->named = symbol_is_named(symbol);
	if (until != INT64_MAX)
		name_answer_add(answers,
				(struct name_answer){ ANSWER_REPLACED, namer->model_number,
						      location->row, .source = generator->number,
						      .address = location->address,
						      .until = until },
				NULL);
	return until == INT64_MAX;
}

static void poll_generator(struct jit_namer *namer, struct generator *generator, bool is_last,
			   name_answer_list *answers)
{
	generator->polled_at = namer->now;
	if (is_last)
		jit_symbols_poll_last(generator->symbols);
	else if (!jit_symbols_poll(generator->symbols))
		return;
	struct generated_location *locations = generator->locations.items;
	size_t kept = 0;
	for (size_t i = 0; i < generator->locations.count; i++)
		if (review_location(namer, generator, &locations[i], false, answers))
			locations[kept++] = locations[i];
	generator->locations.count = kept;
}

static void add_generator(struct jit_namer *namer, const struct name_job *job)
{
	struct generator *generator = calloc(1, sizeof(*generator));
	if (!generator)
		return;
	generator->number = job->source;
	generator->symbols = jit_symbols_create(namer->symbolizer, &job->process);
	if (!generator->symbols || id_map_set(&namer->generators, job->source, generator) < 0)
		destroy_generator(generator);
}

static void do_for_generator(struct jit_namer *namer, const struct name_job *job,
			     name_answer_list *answers)
{
	struct generator *generator = id_map_get(&namer->generators, job->source);
	if (!generator)
		return;
	if (job->kind == NOTE_JIT_DUMP) {
		jit_symbols_add_dump(generator->symbols, job->text);
		generator->polled_at = 0;
	} else if (job->kind == NOTE_GENERATOR_ENDED) {
		poll_generator(namer, generator, true, answers);
		id_map_remove(&namer->generators, job->source);
		destroy_generator(generator);
	} else {
		if (generator->polled_at < job->time)
			poll_generator(namer, generator, false, answers);
		struct generated_location location = { job->address, job->time, job->row };
		if (review_location(namer, generator, &location, true, answers))
			(void)ARRAY_PUSH(&generator->locations, location);
	}
}

static void do_job(void *state, const struct name_job *job, name_answer_list *answers)
{
	struct jit_namer *namer = state;
	namer->now = clock_now_ns();
	namer->model_number = job->model_number;
	if (job->kind == NOTE_GENERATOR)
		add_generator(namer, job);
	else if (job->kind == NOTE_NEW_MODEL)
		ID_MAP_FOREACH(&namer->generators, entry)
			((struct generator *)entry->pointer)->locations.count = 0;
	else if (job->kind == NOTE_STREAM_ENDED)
		ID_MAP_FOREACH(&namer->generators, entry)
			poll_generator(namer, entry->pointer, true, answers);
	else
		do_for_generator(namer, job, answers);
}

static int64_t poll_generators(void *state, name_answer_list *answers)
{
	struct jit_namer *namer = state;
	namer->now = clock_now_ns();
	ID_MAP_FOREACH(&namer->generators, entry) {
		struct generator *generator = entry->pointer;
		if (namer->now - generator->polled_at >= POLL_NS / 2)
			poll_generator(namer, generator, false, answers);
	}
	return namer->generators.count ? POLL_NS : 3600 * NS_PER_S;
}

const struct name_worker jit_namer = { "naming-jit", create, destroy, do_job, poll_generators };

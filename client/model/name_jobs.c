#include "client/model/name_jobs.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/id_map.h"
#include "base/macros.h"
#include "client/lib/profilerd.h"
#include "client/symbols/hex.h"
#include "client/symbols/kernel_symbols.h"
#include "client/symbols/macho_image.h"

#define OPEN_FILES_MAX 200
#define FILE_IDLE_NS (30 * NS_PER_S)
#define KERNEL_RELOAD_NS (10 * NS_PER_S)
#define POLL_NS (JIT_POLL_INTERVAL_MS * NS_PER_MS)

struct open_file {
	struct symbol_file *symbols;
	int64_t used_at;
	bool lacks_addresses; // It could not be read, so nothing says where its offsets load.
};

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

struct name_worker {
	char *socket_path;
	struct profilerd *connection; // made when it is first needed
	struct symbolizer *symbolizer;
	struct kernel_symbols *kernel;
	int64_t kernel_loaded_at;
	struct id_map files, generators;
	int64_t now, files_tended_at;
	uint32_t model_number;
};

struct name_worker *name_worker_create(const char *socket_path)
{
	struct name_worker *worker = calloc(1, sizeof(*worker));
	if (worker && (worker->socket_path = strdup(profilerd_socket_path(socket_path))) &&
	    (worker->symbolizer = symbolizer_create(NULL)) &&
	    (worker->kernel = kernel_symbols_create(worker->symbolizer)))
		return worker;
	name_worker_destroy(worker);
	return NULL;
}

static void destroy_file(struct open_file *file)
{
	symbol_file_close(file->symbols);
	free(file);
}

static void destroy_generator(struct generator *generator)
{
	jit_symbols_destroy(generator->symbols);
	free(generator->locations.items);
	free(generator);
}

void name_worker_destroy(struct name_worker *worker)
{
	if (!worker)
		return;
	ID_MAP_FOREACH(&worker->files, entry)
		destroy_file(entry->pointer);
	ID_MAP_FOREACH(&worker->generators, entry)
		destroy_generator(entry->pointer);
	id_map_deinit(&worker->files);
	id_map_deinit(&worker->generators);
	kernel_symbols_destroy(worker->kernel);
	symbolizer_destroy(worker->symbolizer);
	profilerd_destroy(worker->connection);
	free(worker->socket_path);
	free(worker);
}

// Returns a descriptor, or -1.
static int borrow(struct name_worker *worker, uint32_t number, bool is_image)
{
	if (!worker->connection && (worker->connection = profilerd_create()) &&
	    profilerd_connect(worker->connection, worker->socket_path) < 0)
		profilerd_destroy(TAKE_PTR(worker->connection));
	if (!worker->connection)
		return -1;
	int fd = is_image ? profilerd_open_image(worker->connection, (int32_t)number)
			  : profilerd_open_file(worker->connection, number);
	return MAX(fd, -1);
}

// Returns whether the file that was used longest ago had been idle since `time`.
static bool close_oldest_file(struct name_worker *worker, int64_t time)
{
	struct open_file *oldest = NULL;
	uint64_t number = 0;
	ID_MAP_FOREACH(&worker->files, entry) {
		struct open_file *file = entry->pointer;
		if (file->used_at <= time) {
			time = file->used_at;
			oldest = file;
			number = entry->id;
		}
	}
	if (!oldest)
		return false;
	id_map_remove(&worker->files, number);
	destroy_file(oldest);
	return true;
}

static const struct open_file *file_of(struct name_worker *worker, const struct name_job *job)
{
	struct open_file *file = id_map_get(&worker->files, job->source);
	if (!file) {
		if (worker->files.count >= OPEN_FILES_MAX)
			close_oldest_file(worker, INT64_MAX);
		file = calloc(1, sizeof(*file));
		if (!file || id_map_set(&worker->files, job->source, file) < 0) {
			free(file);
			return NULL;
		}
		struct symbol_file_origin origin = { .fd = borrow(worker, job->source, false),
						     .path = job->text,
						     .pid = job->process.pid };
		// A Mach-O UUID picks a fat file's slice, and finds a file that the daemon cannot
		// lend.
		uint8_t uuid[MACHO_UUID_SIZE + 1];
		if (hex_parse_bytes(job->build_id ?: "", uuid, sizeof(uuid)) == MACHO_UUID_SIZE) {
			origin.build_id = uuid;
			origin.build_id_size = MACHO_UUID_SIZE;
		}
		file->lacks_addresses = origin.fd < 0 && !origin.build_id;
		file->symbols = symbol_file_open(worker->symbolizer, &origin);
	}
	file->used_at = worker->now;
	return file;
}

static const char *copy_text(char **room, const char *text)
{
	char *copy = *room;
	if (text)
		*room = stpcpy(copy, text) + 1;
	return text ? copy : NULL;
}

static void answer(const struct name_worker *worker, struct name_answer answer,
		   const struct symbol_frame *frames, name_answer_list *answers)
{
	size_t size = answer.frame_count * sizeof(*frames) + 1;
	for (size_t i = 0; i < answer.frame_count; i++)
		size += strlen(frames[i].function ?: "") + strlen(frames[i].source_file ?: "") + 2;
	answer.model_number = worker->model_number;
	if (!(answer.frames = malloc(size)))
		return;
	char *room = (char *)(answer.frames + answer.frame_count);
	for (size_t i = 0; i < answer.frame_count; i++) {
		answer.frames[i].function = copy_text(&room, frames[i].function);
		answer.frames[i].source_file = copy_text(&room, frames[i].source_file);
		answer.frames[i].line = frames[i].line;
	}
	if (ARRAY_PUSH(answers, answer) < 0)
		free(answer.frames);
}

static void answer_location(const struct name_worker *worker, uint32_t row, uint64_t address,
			    const struct symbol *symbol, name_answer_list *answers)
{
	answer(worker,
	       (struct name_answer){ ANSWER_LOCATION, .row = row, .address = address,
				     .start = symbol->start, .frame_count = symbol->frame_count },
	       symbol->frames, answers);
}

static bool is_named(const struct symbol *symbol)
{
	return symbol->frames[symbol->frame_count - 1].function;
}

static void name_in_file(struct name_worker *worker, const struct name_job *job,
			 name_answer_list *answers)
{
	const struct open_file *opened = file_of(worker, job);
	struct symbol_file *file = opened ? opened->symbols : NULL;
	if (!file)
		return;
	uint64_t address = symbol_file_address(file, job->address);
	if (job->kind == NAME_IN_FILE) {
		// An offset, stored as an address, would get a wrong name from `symbolize`.
		answer_location(worker, job->row, opened->lacks_addresses ? 0 : address,
				symbol_file_lookup(file, address), answers);
		return;
	}
	struct symbol_frame variable = { symbol_file_variable(file, address + job->distance) };
	if (variable.function)
		answer(worker,
		       (struct name_answer){ ANSWER_VARIABLE, .row = job->row, .frame_count = 1 },
		       &variable, answers);
}

static void name_in_kernel(struct name_worker *worker, const struct name_job *job,
			   name_answer_list *answers)
{
	const struct symbol *symbol =
		kernel_symbols_lookup(worker->kernel, job->address, job->time);
	if (!is_named(symbol) && (!worker->kernel_loaded_at ||
				  job->time - worker->kernel_loaded_at > KERNEL_RELOAD_NS)) {
		AUTO_CLOSE int fd = borrow(worker, job->source, true);
		if (fd >= 0)
			kernel_symbols_load(worker->kernel, fd);
		worker->kernel_loaded_at = worker->now;
		symbol = kernel_symbols_lookup(worker->kernel, job->address, job->time);
	}
	answer_location(worker, job->row, job->address, symbol, answers);
}

// Returns whether the location's name is still open to change.
static bool review_location(struct name_worker *worker, struct generator *generator,
			    struct generated_location *location, bool is_new,
			    name_answer_list *answers)
{
	int64_t until;
	const struct symbol *symbol =
		jit_symbols_lookup(generator->symbols, location->address, location->time, &until);
	if (is_new || (!location->named && is_named(symbol)))
		answer_location(worker, location->row, location->address, symbol, answers);
	location->named = is_named(symbol);
	if (until != INT64_MAX)
		answer(worker,
		       (struct name_answer){ ANSWER_REPLACED, .row = location->row,
					     .source = generator->number,
					     .address = location->address, .until = until },
		       NULL, answers);
	return until == INT64_MAX;
}

static void poll_generator(struct name_worker *worker, struct generator *generator, bool is_last,
			   name_answer_list *answers)
{
	generator->polled_at = worker->now;
	if (is_last)
		jit_symbols_poll_last(generator->symbols);
	else if (!jit_symbols_poll(generator->symbols))
		return;
	struct generated_location *locations = generator->locations.items;
	size_t kept = 0;
	for (size_t i = 0; i < generator->locations.count; i++)
		if (review_location(worker, generator, &locations[i], false, answers))
			locations[kept++] = locations[i];
	generator->locations.count = kept;
}

static void add_generator(struct name_worker *worker, const struct name_job *job)
{
	struct generator *generator = calloc(1, sizeof(*generator));
	if (!generator)
		return;
	generator->number = job->source;
	generator->symbols = jit_symbols_create(worker->symbolizer, &job->process);
	if (!generator->symbols || id_map_set(&worker->generators, job->source, generator) < 0)
		destroy_generator(generator);
}

static void do_for_generator(struct name_worker *worker, const struct name_job *job,
			     name_answer_list *answers)
{
	struct generator *generator = id_map_get(&worker->generators, job->source);
	if (!generator)
		return;
	if (job->kind == NOTE_JIT_DUMP) {
		jit_symbols_add_dump(generator->symbols, job->text);
		generator->polled_at = 0;
	} else if (job->kind == NOTE_GENERATOR_ENDED) {
		poll_generator(worker, generator, true, answers);
		id_map_remove(&worker->generators, job->source);
		destroy_generator(generator);
	} else {
		if (generator->polled_at < job->time)
			poll_generator(worker, generator, false, answers);
		struct generated_location location = { job->address, job->time, job->row };
		if (review_location(worker, generator, &location, true, answers))
			(void)ARRAY_PUSH(&generator->locations, location);
	}
}

void name_worker_do(struct name_worker *worker, const struct name_job *job,
		    name_answer_list *answers)
{
	worker->now = clock_now_ns();
	switch (job->kind) {
	case NAME_IN_FILE:
	case NAME_VARIABLE:
		name_in_file(worker, job, answers);
		break;
	case NAME_IN_KERNEL:
		name_in_kernel(worker, job, answers);
		break;
	case NOTE_KERNEL_SYMBOL:
		kernel_symbols_add(worker->kernel, job->address, job->distance, job->time,
				   job->text);
		break;
	case NOTE_GENERATOR:
		add_generator(worker, job);
		break;
	case NAME_GENERATED:
	case NOTE_JIT_DUMP:
	case NOTE_GENERATOR_ENDED:
		do_for_generator(worker, job, answers);
		break;
	case NOTE_NEW_MODEL:
		worker->model_number++;
		ID_MAP_FOREACH(&worker->generators, entry)
			((struct generator *)entry->pointer)->locations.count = 0;
		break;
	case NOTE_STREAM_ENDED:
		ID_MAP_FOREACH(&worker->generators, entry)
			poll_generator(worker, entry->pointer, true, answers);
		break;
	}
}

int64_t name_worker_tend(struct name_worker *worker, name_answer_list *answers)
{
	worker->now = clock_now_ns();
	ID_MAP_FOREACH(&worker->generators, entry) {
		struct generator *generator = entry->pointer;
		if (worker->now - generator->polled_at >= POLL_NS / 2)
			poll_generator(worker, generator, false, answers);
	}
	if (worker->now - worker->files_tended_at > FILE_IDLE_NS / 2) {
		worker->files_tended_at = worker->now;
		while (close_oldest_file(worker, worker->now - FILE_IDLE_NS))
			continue;
	}
	return worker->generators.count ? POLL_NS : FILE_IDLE_NS;
}

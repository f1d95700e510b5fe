// Names code in programs, libraries and the kernel, from the files that the daemon lends.
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/id_map.h"
#include "base/macros.h"
#include "client/lib/profilerd.h"
#include "client/model/name_jobs.h"
#include "client/symbols/hex.h"
#include "client/symbols/kernel_symbols.h"
#include "client/symbols/macho_image.h"

#define OPEN_FILES_MAX 200
#define FILE_IDLE_NS (30 * NS_PER_S)
#define KERNEL_RELOAD_NS (10 * NS_PER_S)

struct open_file {
	struct symbol_file *symbols;
	int64_t used_at;
	bool lacks_addresses; // It could not be read, so nothing says where its offsets load.
};

struct file_namer {
	char *socket_path;
	struct profilerd *connection; // made when it is first needed
	struct symbolizer *symbolizer;
	struct kernel_symbols *kernel;
	int64_t kernel_loaded_at;
	struct id_map files;
	int64_t now, files_tended_at;
};

static void destroy_file(struct open_file *file)
{
	symbol_file_close(file->symbols);
	free(file);
}

static void destroy(void *state)
{
	struct file_namer *namer = state;
	ID_MAP_FOREACH(&namer->files, entry)
		destroy_file(entry->pointer);
	id_map_deinit(&namer->files);
	kernel_symbols_destroy(namer->kernel);
	symbolizer_destroy(namer->symbolizer);
	profilerd_destroy(namer->connection);
	free(namer->socket_path);
	free(namer);
}

static void *create(const char *socket_path)
{
	struct file_namer *namer = calloc(1, sizeof(*namer));
	if (!namer || ((namer->socket_path = strdup(profilerd_socket_path(socket_path))) &&
		       (namer->symbolizer = symbolizer_create(NULL)) &&
		       (namer->kernel = kernel_symbols_create(namer->symbolizer))))
		return namer;
	destroy(namer);
	return NULL;
}

// Returns a descriptor, or -1.
static int borrow(struct file_namer *namer, uint32_t number, bool is_image)
{
	if (!namer->connection && (namer->connection = profilerd_create()) &&
	    profilerd_connect(namer->connection, namer->socket_path) < 0)
		profilerd_destroy(TAKE_PTR(namer->connection));
	if (!namer->connection)
		return -1;
	int fd = is_image ? profilerd_open_image(namer->connection, (int32_t)number)
			  : profilerd_open_file(namer->connection, number);
	return MAX(fd, -1);
}

// Returns whether the file that was used longest ago had been idle since `time`.
static bool close_oldest_file(struct file_namer *namer, int64_t time)
{
	struct open_file *oldest = NULL;
	uint64_t number = 0;
	ID_MAP_FOREACH(&namer->files, entry) {
		struct open_file *file = entry->pointer;
		if (file->used_at <= time) {
			time = file->used_at;
			oldest = file;
			number = entry->id;
		}
	}
	if (!oldest)
		return false;
	id_map_remove(&namer->files, number);
	destroy_file(oldest);
	return true;
}

static const struct open_file *file_of(struct file_namer *namer, const struct name_job *job)
{
	struct open_file *file = id_map_get(&namer->files, job->source);
	if (!file) {
		if (namer->files.count >= OPEN_FILES_MAX)
			close_oldest_file(namer, INT64_MAX);
		file = calloc(1, sizeof(*file));
		if (!file || id_map_set(&namer->files, job->source, file) < 0) {
			free(file);
			return NULL;
		}
		struct symbol_file_origin origin = { .fd = borrow(namer, job->source, false),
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
		file->symbols = symbol_file_open(namer->symbolizer, &origin);
	}
	file->used_at = namer->now;
	return file;
}

static void name_in_file(struct file_namer *namer, const struct name_job *job,
			 name_answer_list *answers)
{
	const struct open_file *opened = file_of(namer, job);
	struct symbol_file *file = opened ? opened->symbols : NULL;
	if (!file)
		return;
	uint64_t address = symbol_file_address(file, job->address);
	if (job->kind == NAME_IN_FILE) {
		// An offset, stored as an address, would get a wrong name from `symbolize`.
		name_answer_add_location(answers, job, opened->lacks_addresses ? 0 : address,
					 symbol_file_lookup(file, address));
		return;
	}
	struct symbol_frame variable = { symbol_file_variable(file, address + job->distance) };
	if (variable.function)
		name_answer_add(answers,
				(struct name_answer){ ANSWER_VARIABLE, job->model_number, job->row,
						      .frame_count = 1 },
				&variable);
}

static void name_in_kernel(struct file_namer *namer, const struct name_job *job,
			   name_answer_list *answers)
{
	const struct symbol *symbol = kernel_symbols_lookup(namer->kernel, job->address, job->time);
	if (!symbol_is_named(symbol) &&
	    (!namer->kernel_loaded_at || job->time - namer->kernel_loaded_at > KERNEL_RELOAD_NS)) {
		AUTO_CLOSE int fd = borrow(namer, job->source, true);
		if (fd >= 0)
			kernel_symbols_load(namer->kernel, fd);
		namer->kernel_loaded_at = namer->now;
		symbol = kernel_symbols_lookup(namer->kernel, job->address, job->time);
	}
	name_answer_add_location(answers, job, job->address, symbol);
}

static void do_job(void *state, const struct name_job *job, name_answer_list *answers)
{
	struct file_namer *namer = state;
	namer->now = clock_now_ns();
	if (job->kind == NAME_IN_KERNEL)
		name_in_kernel(namer, job, answers);
	else if (job->kind == NOTE_KERNEL_SYMBOL)
		kernel_symbols_add(namer->kernel, job->address, job->distance, job->time,
				   job->text);
	else
		name_in_file(namer, job, answers);
}

static int64_t close_idle_files(void *state, name_answer_list *answers)
{
	struct file_namer *namer = state;
	int64_t now = clock_now_ns();
	if (now - namer->files_tended_at > FILE_IDLE_NS / 2) {
		namer->files_tended_at = now;
		while (close_oldest_file(namer, now - FILE_IDLE_NS))
			continue;
	}
	return FILE_IDLE_NS;
}

const struct name_worker file_namer = { "naming", create, destroy, do_job, close_idle_files };

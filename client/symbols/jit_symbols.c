#include "client/symbols/jit_symbols.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "client/symbols/jitdump.h"
#include "client/symbols/perf_map.h"
#include "client/symbols/process_files.h"

#define DUMPS_MAX 4
// File times come from a clock that lags by up to a tick.
#define FILE_TIME_LAG_NS (20 * NS_PER_MS)

struct jit_symbols {
	struct answer *answer;
	struct jit_process process;
	int root, tmp; // the process's
	char map_name[32];
	struct perf_map map;
	struct stat map_status; // when it was last read
	int64_t poll_time;
	struct jitdump dumps[DUMPS_MAX];
	size_t dump_count;
};

static int open_root(const struct jit_process *process)
{
	int root = process_root_open(process->pid);
	// A process that has already gone shared our root, unless it was in a container.
	return root < 0 && process->inner_pid == process->pid ? process_root_open(0) : root;
}

struct jit_symbols *jit_symbols_create(struct symbolizer *symbolizer,
				       const struct jit_process *process)
{
	struct jit_symbols *jit = calloc(1, sizeof(*jit));
	if (!jit)
		return NULL;
	jit->answer = symbolizer_answer(symbolizer);
	jit->process = *process;
	jit->root = open_root(process);
	jit->tmp = process_directory_open(jit->root, "/tmp");
	snprintf(jit->map_name, sizeof(jit->map_name), "perf-%d.map", process->inner_pid);
	perf_map_init(&jit->map, -1);
	return jit;
}

void jit_symbols_destroy(struct jit_symbols *jit)
{
	if (!jit)
		return;
	fd_cleanup(&jit->root);
	fd_cleanup(&jit->tmp);
	perf_map_deinit(&jit->map);
	for (size_t i = 0; i < jit->dump_count; i++)
		jitdump_deinit(&jit->dumps[i]);
	free(jit);
}

bool jit_is_dump_path(const char *path)
{
	return fnmatch("*/jit-[0-9]*.dump*", path, 0) == 0;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void jit_symbols_add_dump(struct jit_symbols *jit, const char *path)
{
	const char *name = strrchr(path, '/') + 1;
	AUTO_FREE char *folder = strndup(path, (size_t)(name - path));
	AUTO_CLOSE int directory = folder ? process_directory_open(jit->root, folder) : -1;
	AUTO_CLOSE int fd = process_owned_file_open(directory, name, jit->process.uid);
	struct stat status, known;
	if (fstat(fd, &status) < 0 || jit->dump_count == DUMPS_MAX)
		return;
	for (size_t i = 0; i < jit->dump_count; i++)
		if (fstat(jit->dumps[i].fd, &known) == 0 && is_same_file(&status, &known))
			return;
	jitdump_init(&jit->dumps[jit->dump_count++], TAKE_FD(fd));
}

// When a file was last written, on the clock of samples.
static int64_t write_time(const struct stat *status)
{
	int64_t seconds = CLAMP((int64_t)status->st_mtim.tv_sec, 0, INT64_MAX / NS_PER_S / 2);
	return seconds * NS_PER_S + status->st_mtim.tv_nsec - clock_read_ns(CLOCK_REALTIME) +
	       clock_now_ns();
}

// Opens the map when it appears, and again when another file takes its name.
static void follow_map_name(struct jit_symbols *jit)
{
	struct stat status;
	if (fstatat(jit->tmp, jit->map_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (jit->map.fd >= 0 && is_same_file(&status, &jit->map_status)) ||
	    write_time(&status) + FILE_TIME_LAG_NS < jit->process.start_time)
		return;
	int fd = process_owned_file_open(jit->tmp, jit->map_name, jit->process.uid);
	if (fd < 0)
		return;
	perf_map_deinit(&jit->map);
	perf_map_init(&jit->map, fd);
	jit->map_status = (struct stat){ 0 };
}

static bool poll_files(struct jit_symbols *jit, bool is_last)
{
	bool changed = false;
	struct stat status;
	follow_map_name(jit);
	bool has_map = jit->map.fd >= 0 && fstat(jit->map.fd, &status) == 0;
	int64_t now = clock_now_ns();
	if (has_map &&
	    (is_last || status.st_size != jit->map_status.st_size ||
	     memcmp(&status.st_mtim, &jit->map_status.st_mtim, sizeof(status.st_mtim)) != 0)) {
		jit->map_status = status;
		// A line may count late, but never before it was written.
		int64_t time = CLAMP(write_time(&status) + FILE_TIME_LAG_NS, jit->poll_time, now);
		changed = perf_map_read(&jit->map, (uint64_t)status.st_size, time, is_last);
	}
	for (size_t i = 0; i < jit->dump_count; i++)
		changed |= jitdump_read(&jit->dumps[i], now);
	jit->poll_time = now;
	return changed;
}

bool jit_symbols_poll(struct jit_symbols *jit)
{
	return poll_files(jit, false);
}

bool jit_symbols_poll_last(struct jit_symbols *jit)
{
	return poll_files(jit, true);
}

const struct symbol *jit_symbols_lookup(struct jit_symbols *jit, uint64_t address, int64_t time,
					int64_t *until_ret)
{
	int64_t until = INT64_MAX;
	answer_begin(jit->answer, address);
	// A jitdump comes first, because its times are exact.
	bool named = false;
	for (size_t i = 0; i < jit->dump_count && !named; i++)
		named = jitdump_lookup(&jit->dumps[i], address, time, jit->answer, &until);
	if (!named)
		perf_map_lookup(&jit->map, address, time, jit->answer, &until);
	if (until_ret)
		*until_ret = until;
	return answer_finish(jit->answer);
}

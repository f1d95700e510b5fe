#include "kernel-bridge/darwin/raw_file.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/clock.h"

#define VERSION_1 0x55aa0101
#define VERSION_2 0x55aa0200
#define VERSION_3 0x55aa0300
#define KTRACE_FILE 0x00001000

#define PAGE 4096
#define MAX_TICKS_PER_S (10 * NS_PER_S)
#define RECORDS_PER_READ 1024
#define GAPS_KEPT 1024

struct header {
	uint32_t version;
	uint32_t thread_count;
	uint8_t unknown[16];
	uint64_t ticks_per_s;
	uint8_t unused[256];
};

_Static_assert(sizeof(struct header) == 0x120, "the thread map begins there");

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

static int read_header(struct kd_raw_file *file, uint64_t size, size_t max_threads,
		       struct error *err)
{
	struct header header = { 0 };
	size_t length = bytes_read_at(file->fd, &header, sizeof(header), 0);
	if (header.version == VERSION_1 || header.version == VERSION_3 ||
	    header.version == KTRACE_FILE)
		return error_set(
			err, -ENOTSUP,
			"it is a kdebug file of version %d, and only version 2 can be read",
			header.version == VERSION_1 ? 1 : 3);
	if (header.version != VERSION_2)
		return error_set(err, -EINVAL, "it is not a raw kdebug file");
	file->records_offset = sizeof(header) + header.thread_count * sizeof(*file->threads);
	if (length < sizeof(header) || file->records_offset > size)
		return error_set(err, -EINVAL, "it ends inside its header or its map of threads");
	if (header.thread_count > max_threads)
		return error_set(err, -EDQUOT, "it has %u threads, and the limit is %zu",
				 header.thread_count, max_threads);
	uint64_t divisor = common_divisor(NS_PER_S, header.ticks_per_s);
	if (!header.ticks_per_s || header.ticks_per_s > MAX_TICKS_PER_S ||
	    header.ticks_per_s / divisor > UINT32_MAX)
		return error_set(err, -EINVAL, "its clock claims %" PRIu64 " ticks a second",
				 header.ticks_per_s);
	file->timebase = (struct kd_timebase){ NS_PER_S / divisor, header.ticks_per_s / divisor };
	file->thread_count = header.thread_count;
	return 0;
}

static int compare_threads(const void *left, const void *right)
{
	const struct kd_mapped_thread *a = left, *b = right;
	return a->pid != b->pid ? (a->pid > b->pid) - (a->pid < b->pid)
				: (a->tid > b->tid) - (a->tid < b->tid);
}

static int read_threads(struct kd_raw_file *file, struct error *err)
{
	if (!(file->threads = calloc(file->thread_count + 1, sizeof(*file->threads))))
		return error_no_memory(err);
	bytes_read_at(file->fd, file->threads, file->thread_count * sizeof(*file->threads),
		      sizeof(struct header));
	// The map shows the kernel as pid 1, beside launchd.
	for (size_t i = 0; i < file->thread_count; i++)
		if (file->threads[i].pid == 1 && memcmp(file->threads[i].process_name,
							"kernel_task", sizeof("kernel_task")) == 0)
			file->threads[i].pid = 0;
	qsort(file->threads, file->thread_count, sizeof(*file->threads), compare_threads);
	return 0;
}

// Some writers fill the map's last page with zeros.
static void skip_padding(struct kd_raw_file *file)
{
	static const uint8_t zeros[PAGE];
	uint8_t padding[PAGE];
	size_t size = ALIGN_UP(file->records_offset, PAGE) - file->records_offset;
	if (bytes_read_at(file->fd, padding, size, file->records_offset) == size &&
	    memcmp(padding, zeros, size) == 0)
		file->records_offset += size;
}

size_t kd_raw_file_read(const struct kd_raw_file *file, uint64_t first, struct kd_record *records,
			size_t room)
{
	size_t count = MIN(room, file->record_count - first);
	return bytes_read_at(file->fd, records, count * sizeof(*records),
			     file->records_offset + first * sizeof(*records)) /
	       sizeof(*records);
}

struct overview {
	struct {
		uint64_t first, last; // in ticks, as are the rest
		uint64_t idle_since, idle;
		uint64_t timer_fired;
		bool has_switched; // One that has not was idle all along.
	} cpus[KD_MAX_CPUS];
	uint32_t cpu_count;
	uint64_t user_stacks;
	bool has_stacks;
	uint64_t gaps[GAPS_KEPT]; // between two firings of the timer on one CPU
	size_t gap_count;
};

static void look_at(struct overview *overview, const struct kd_record *record)
{
	if (record->cpu >= KD_MAX_CPUS || !record->tid || !record->ticks)
		return;
	__typeof__(&overview->cpus[0]) cpu = &overview->cpus[record->cpu];
	cpu->first = MIN(cpu->first ?: UINT64_MAX, record->ticks);
	cpu->last = MAX(cpu->last, record->ticks);
	// Coprocessors have no threads, and write no records of these classes.
	uint32_t class = record->id >> 24;
	if (class == KD_SCHEDULING >> 8 || class == KD_DISK >> 8 || class == KD_PROCESSES >> 8 ||
	    class == KD_IMAGES >> 8 || class == KD_SAMPLES >> 8)
		overview->cpu_count = MAX(overview->cpu_count, record->cpu + 1);

	overview->has_stacks |= KD_SUBCLASS(record->id) == KD_SAMPLED_STACKS;
	if (record->id == KD_USER_STACK) {
		overview->user_stacks++;
	} else if (record->id == (KD_IDLE | KD_START)) {
		cpu->idle_since = record->ticks;
	} else if (record->id == (KD_IDLE | KD_END)) {
		uint64_t since = TAKE(cpu->idle_since, 0) ?: cpu->first;
		cpu->idle += record->ticks - MIN(since, record->ticks);
	} else if (record->id == KD_DISPATCH) {
		cpu->has_switched = true;
	} else if (record->id == (KD_SAMPLE | KD_START) && record->args[3] &&
		   !(record->args[3] & KD_SAMPLE_NOT_IN_INTERRUPT)) {
		uint64_t before = TAKE(cpu->timer_fired, record->ticks);
		if (before && before < record->ticks && overview->gap_count < GAPS_KEPT)
			overview->gaps[overview->gap_count++] = record->ticks - before;
	}
}

static int compare_gaps(const void *left, const void *right)
{
	const uint64_t *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

// A file does not state its timer's period. Where events caused the samples, they share the time
// for which the CPUs were busy.
static uint64_t ticks_per_sample(struct overview *overview)
{
	if (overview->gap_count) {
		qsort(overview->gaps, overview->gap_count, sizeof(uint64_t), compare_gaps);
		return overview->gaps[overview->gap_count / 2];
	}
	uint64_t busy = 0;
	for (uint32_t i = 0; i < overview->cpu_count; i++) {
		uint64_t span = (overview->cpus[i].idle_since ?: overview->cpus[i].last) -
				overview->cpus[i].first;
		if (overview->cpus[i].has_switched)
			busy += span - MIN(overview->cpus[i].idle, span);
	}
	return overview->user_stacks ? busy / overview->user_stacks : 0;
}

static int look_over_records(struct kd_raw_file *file, struct error *err)
{
	AUTO_FREE struct overview *overview = calloc(1, sizeof(*overview));
	AUTO_FREE struct kd_record *records = malloc(RECORDS_PER_READ * sizeof(*records));
	if (!overview || !records)
		return error_no_memory(err);
	size_t count;
	for (uint64_t at = 0; (count = kd_raw_file_read(file, at, records, RECORDS_PER_READ));
	     at += count)
		for (size_t i = 0; i < count; i++)
			look_at(overview, &records[i]);

	file->cpu_count = MAX(overview->cpu_count, 1);
	uint64_t first = UINT64_MAX;
	for (uint32_t i = 0; i < file->cpu_count; i++)
		first = MIN(first, overview->cpus[i].first ?: UINT64_MAX);
	if (first == UINT64_MAX)
		return error_set(err, -EINVAL, "it holds no records of any thread");
	file->start_time = MAX(kd_ticks_to_ns(file->timebase, first), 1);
	file->has_stacks = overview->has_stacks;
	file->sample_period_ns = kd_ticks_to_ns(file->timebase, ticks_per_sample(overview));
	return 0;
}

int kd_raw_file_open(struct kd_raw_file *file, int fd, size_t max_threads, struct error *err)
{
	*file = (struct kd_raw_file){ .fd = fd };
	struct stat status;
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, -EINVAL, "it is not a regular file");
	uint64_t size = (uint64_t)status.st_size;
	int result = read_header(file, size, max_threads, err) ?: read_threads(file, err);
	if (result < 0)
		return result;
	skip_padding(file);
	file->record_count = (size - MIN(file->records_offset, size)) / sizeof(struct kd_record);
	return look_over_records(file, err);
}

void kd_raw_file_deinit(struct kd_raw_file *file)
{
	free(file->threads);
}

#include "kernel-bridge/darwin/survey.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/cursor.h"

#define FIRST_ROOM 1024
#define MAX_DISKS 256
#define MAX_REGIONS (1 << 20)
// kern.argmax: with less room, the kernel gives the end of the area, which is the environment.
#define ARGUMENT_AREA_SIZE MIB

// A list that fills its room may have been cut short.
#define LIST_ALL(array, list, ...)                                                              \
	({                                                                                      \
		int count_ = ARRAY_RESERVE(array, FIRST_ROOM);                                  \
		while (count_ >= 0 && (count_ = (list)(__VA_ARGS__)) >= (int)(array)->capacity) \
			count_ = ARRAY_RESERVE(array, 2 * (array)->capacity);                   \
		(array)->count = (size_t)MAX(count_, 0);                                        \
		count_ > 0;                                                                     \
	})

static bool list_pids(struct kd_survey *survey)
{
	return LIST_ALL(&survey->pids, survey->system->list_pids, survey->pids.items,
			survey->pids.capacity);
}

// The area holds a count, the program's path, padding, the arguments, and then the environment,
// which must go no further. Returns the length of the arguments, joined by spaces.
static size_t read_arguments(struct kd_survey *survey, int32_t pid, char *out)
{
	const int name[] = { KD_CTL_KERN, KD_KERN_PROCARGS2, pid };
	size_t size = ARGUMENT_AREA_SIZE, length = 0;
	if ((!survey->arguments && !(survey->arguments = malloc(size))) ||
	    survey->system->sysctl(name, ARRAY_SIZE(name), survey->arguments, &size) < 0)
		return 0;
	struct cursor area = cursor_over(survey->arguments, MIN(size, ARGUMENT_AREA_SIZE));
	int64_t count = cursor_int(&area, sizeof(int32_t));
	const char *path = cursor_string(&area);
	// The padding ends at a multiple of 8. Skipping all zeros would skip empty arguments too.
	cursor_take(&area, path ? -(strlen(path) + 1) % 8 : 0);
	const char *word;
	for (int64_t i = 0; i < count && length < KD_ARGS_SIZE - 1 && (word = cursor_string(&area));
	     i++) {
		if (i)
			out[length++] = ' ';
		size_t taken = strnlen(word, KD_ARGS_SIZE - 1 - length);
		memcpy(out + length, word, taken);
		length += taken;
	}
	return length;
}

static bool tell_process(struct kd_survey *survey, enum kd_finding_type type, int32_t pid)
{
	struct {
		struct kd_process process;
		char args[KD_ARGS_SIZE];
	} found;
	bool is_snapshot = type == KD_FOUND_PROCESS_SNAPSHOT;
	if (survey->system->describe_process(pid, is_snapshot, &found.process) < 0)
		return false;
	size_t length = is_snapshot || !pid ? 0 : read_arguments(survey, pid, found.args);
	survey->found(survey->context, type, &found, sizeof(found.process) + length);
	return true;
}

static void tell_threads(struct kd_survey *survey, enum kd_finding_type type, int32_t pid)
{
	(void)LIST_ALL(&survey->tids, survey->system->list_threads, pid, survey->tids.items,
		       survey->tids.capacity);
	for (size_t i = 0; i < survey->tids.count; i++) {
		struct kd_thread thread;
		if (survey->system->describe_thread(pid, survey->tids.items[i], &thread) == 0)
			survey->found(survey->context, type, &thread, sizeof(thread));
	}
}

static int compare_pids(const void *left, const void *right)
{
	const int32_t *a = left, *b = right;
	return (*a > *b) - (*a < *b);
}

void kd_survey_system(struct kd_survey *survey)
{
	struct kd_region cache;
	if (survey->system->find_shared_cache(&cache) == 0)
		survey->found(survey->context, KD_FOUND_SHARED_CACHE, &cache, sizeof(cache));
	struct kd_device disks[MAX_DISKS];
	for (int i = 0, count = survey->system->list_disks(disks, MAX_DISKS); i < count; i++)
		survey->found(survey->context, KD_FOUND_DEVICE, &disks[i], sizeof(disks[i]));

	if (!list_pids(survey))
		return;
	// Then most parents come before their children.
	qsort(survey->pids.items, survey->pids.count, sizeof(int32_t), compare_pids);
	survey->found(survey->context, KD_FOUND_SURVEY_BEGUN, NULL, 0);
	for (size_t i = 0; i < survey->pids.count; i++)
		if (tell_process(survey, KD_FOUND_PROCESS, survey->pids.items[i]))
			tell_threads(survey, KD_FOUND_THREAD, survey->pids.items[i]);
	survey->found(survey->context, KD_FOUND_SURVEY_ENDED, NULL, 0);
}

void kd_survey_program(struct kd_survey *survey, int32_t pid)
{
	tell_process(survey, KD_FOUND_PROGRAM, pid);
}

void kd_survey_regions(struct kd_survey *survey, int32_t pid)
{
	struct kd_region region;
	uint64_t address = 0;
	for (size_t i = 0; i < MAX_REGIONS; i++) {
		int result = survey->system->find_region(pid, address, &region);
		if (result < 0 || region.start + region.size <= address)
			break;
		if (result)
			survey->found(survey->context, KD_FOUND_REGION, &region, sizeof(region));
		address = region.start + region.size;
	}
	region = (struct kd_region){ .pid = pid };
	survey->found(survey->context, KD_FOUND_REGIONS_ENDED, &region, sizeof(region));
}

static void take_snapshot(struct kd_survey *survey, int32_t pid)
{
	if (tell_process(survey, KD_FOUND_PROCESS_SNAPSHOT, pid))
		tell_threads(survey, KD_FOUND_THREAD_SNAPSHOT, pid);
}

void kd_survey_snapshots(struct kd_survey *survey, int32_t pid)
{
	if (pid != KD_EVERY_PROCESS)
		take_snapshot(survey, pid);
	else if (list_pids(survey))
		for (size_t i = 0; i < survey->pids.count; i++)
			take_snapshot(survey, survey->pids.items[i]);
}

static bool is_that_file(const struct stat *status, const struct kd_region *region)
{
	return S_ISREG(status->st_mode) && status->st_ino == region->inode &&
	       (uint32_t)status->st_dev == region->device;
}

int kd_open_mapped_file(const struct kd_system *system, int32_t pid, uint64_t address,
			uint64_t inode)
{
	struct kd_region region;
	struct stat status;
	if (system->find_region(pid, address, &region) != 1 || region.start != address ||
	    region.inode != inode || lstat(region.path, &status) < 0 ||
	    !is_that_file(&status, &region))
		return -ENOENT;
	AUTO_CLOSE int fd =
		open(region.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
	return fd >= 0 && fstat(fd, &status) == 0 && is_that_file(&status, &region) ? TAKE_FD(fd)
										    : -ENOENT;
}

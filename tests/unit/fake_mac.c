// profilerd with the macOS back end, on a fake of the system's calls. The fake gives the errors
// that XNU gives, and aborts on a call that XNU would take but misunderstand.
// tests/harness/fake_mac.py is its other side, through the directory $FAKE_MAC:
//
//   kernel    struct kernel, which outlives the daemon as the real state does
//   records   what the machine does; the fake passes on what the type filter lets through
//   PID.*     a process: its description, threads, regions and argument area
#include <assert.h>
#include <glob.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "kernel-bridge/darwin/link.h"

#define MIN_PERIOD_NS 50000
#define NUMERATOR 125
#define DENOMINATOR 3

static struct kernel {
	uint64_t owner, capacity, is_set_up, is_enabled, flags, is_sampling;
	uint64_t action_count, samplers, user_depth, kernel_depth;
	uint64_t timer_count, timer_period, timer_action, wait_threshold, wait_action;
	uint64_t records_read;
	uint64_t lacks_waits, failing_call; // the second counts down to a call that fails
	uint8_t filter[KD_TYPE_FILTER_SIZE];
} * kernel;

static FILE *open_in_world(int32_t pid, const char *name)
{
	char path[KD_PATH_SIZE];
	snprintf(path, sizeof(path), pid < 0 ? "%1$s/%2$s" : "%1$s/%3$d.%2$s", getenv("FAKE_MAC"),
		 name, pid);
	return fopen(path, "r+");
}

__attribute__((constructor)) static void map_kernel(void)
{
	AUTO(file_cleanup) FILE *file = open_in_world(-1, "kernel");
	assert(file);
	kernel = mmap(NULL, sizeof(*kernel), PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
	assert(kernel != MAP_FAILED);
}

static int take_ownership(void)
{
	if (geteuid() != 0)
		return -EPERM;
	if (kernel->owner && kernel->owner != (uint64_t)getpid() &&
	    kill((pid_t)kernel->owner, 0) == 0)
		return -EBUSY;
	kernel->owner = (uint64_t)getpid();
	return kernel->failing_call && --kernel->failing_call == 0 ? -ENOMEM : 0;
}

static void end_ownership_if_reset(void)
{
	if (!kernel->is_set_up && !kernel->is_sampling && !kernel->samplers && !kernel->wait_action)
		kernel->owner = 0;
}

static bool passes_filter(uint32_t id)
{
	return id >> 24 == 7 || kernel->filter[KD_SUBCLASS(id) / 8] & 1 << KD_SUBCLASS(id) % 8;
}

static int read_records(struct kd_record *records, size_t *size)
{
	size_t room = *size / sizeof(*records);
	AUTO(file_cleanup) FILE *file = open_in_world(-1, "records");
	fseek(file, (long)(kernel->records_read * sizeof(*records)), SEEK_SET);
	for (*size = 0; *size < room && fread(&records[*size], sizeof(*records), 1, file) == 1;) {
		kernel->records_read++;
		*size += kernel->is_enabled && passes_filter(records[*size].id);
	}
	return 0;
}

static int control_kdebug(enum kd_operation operation, int value, void *data, size_t *size)
{
	switch (operation) {
	case KD_REMOVE:
		kernel->is_set_up = kernel->is_enabled = kernel->capacity = kernel->flags = 0;
		memset(kernel->filter, 0, sizeof(kernel->filter));
		end_ownership_if_reset();
		return 0;
	case KD_SET_BUFFER_SIZE:
		assert(!kernel->is_set_up);
		kernel->capacity = (uint64_t)value;
		return 0;
	case KD_SET_UP:
		assert(kernel->capacity);
		kernel->is_set_up = true;
		return 0;
	case KD_SET_FLAGS:
		kernel->flags |= (uint64_t)value;
		return 0;
	case KD_SET_TYPE_FILTER:
		if (*size != sizeof(kernel->filter))
			return -EINVAL;
		memcpy(kernel->filter, data, *size);
		return 0;
	case KD_ENABLE:
		if (value && !kernel->is_set_up)
			return -EINVAL;
		kernel->is_enabled = (uint64_t)value;
		return 0;
	case KD_READ:
		return kernel->is_set_up ? read_records(data, size) : -EINVAL;
	}
	return -EINVAL;
}

static int fake_sysctl(const int *name, unsigned length, void *data, size_t *size)
{
	assert(size && length >= 3 && name[0] == KD_CTL_KERN);
	if (name[1] == KD_KERN_KDEBUG)
		return take_ownership() ?: control_kdebug(name[2], name[3], data, size);
	assert(name[1] == KD_KERN_PROCARGS2);
	AUTO(file_cleanup) FILE *file = open_in_world(name[2], "arguments");
	if (!file)
		return -EINVAL;
	*size = fread(data, 1, *size, file);
	return 0;
}

static int fake_get(const char *name, void *value, size_t size)
{
	if (strcmp(name, "ktrace.configured_by") == 0) {
		snprintf(value, size, "fs_usage");
		return 0;
	}
	bool is_wide = strncmp(name, "kperf.", strlen("kperf.")) == 0;
	assert(size == (is_wide ? sizeof(uint64_t) : sizeof(uint32_t)));
	uint64_t number;
	if (strcmp(name, "hw.logicalcpu_max") == 0)
		number = 4;
	else if (strcmp(name, "ktrace.owning_pid") == 0)
		number = kernel->owner;
	else if (strcmp(name, "kperf.limits.timer_min_period_ns") == 0)
		number = MIN_PERIOD_NS;
	else if (strcmp(name, "kperf.lazy.wait_time_threshold") == 0 && !kernel->lacks_waits)
		number = kernel->wait_threshold;
	else
		return -ENOENT;
	memcpy(value, &number, size);
	return 0;
}

static int set_pair(const char *name, uint64_t index, uint64_t value)
{
	bool is_timer = strncmp(name, "timer.", strlen("timer.")) == 0;
	if (is_timer && kernel->is_sampling)
		return -EBUSY;
	if (is_timer ? index >= kernel->timer_count : !index || index > kernel->action_count)
		return -EINVAL;
	if (strcmp(name, "action.samplers") == 0)
		kernel->samplers = value;
	else if (strcmp(name, "action.ucallstack_depth") == 0 && value >= 2 && value <= 256)
		kernel->user_depth = value;
	else if (strcmp(name, "action.kcallstack_depth") == 0 && value >= 1 && value <= 128)
		kernel->kernel_depth = value;
	else if (strcmp(name, "timer.period") == 0)
		kernel->timer_period = value;
	else if (strcmp(name, "timer.action") == 0 && value <= kernel->action_count)
		kernel->timer_action = value;
	else
		return -EINVAL;
	return 0;
}

static int raise_count(uint64_t *count, uint32_t value)
{
	if (value < *count)
		return -EINVAL;
	*count = value;
	return 0;
}

static int set_number(const char *name, uint32_t value)
{
	if (strcmp(name, "action.count") == 0)
		return raise_count(&kernel->action_count, value);
	if (strcmp(name, "timer.count") == 0)
		return kernel->is_sampling ? -EBUSY : raise_count(&kernel->timer_count, value);
	if (strcmp(name, "sampling") == 0) {
		if (value && !kernel->action_count)
			return -ECANCELED;
		assert(!value || kernel->is_enabled);
		kernel->is_sampling = value;
	} else if (strcmp(name, "lazy.wait_action") == 0 && !kernel->lacks_waits) {
		kernel->wait_action = value;
	} else if (strcmp(name, "reset") == 0) {
		kernel->is_sampling = kernel->samplers = kernel->timer_action = 0;
		kernel->timer_period = kernel->wait_action = kernel->wait_threshold = 0;
		end_ownership_if_reset();
	} else {
		return -ENOENT;
	}
	return 0;
}

static int fake_set(const char *name, const void *value, size_t size)
{
	assert(strncmp(name, "kperf.", strlen("kperf.")) == 0);
	name += strlen("kperf.");
	int result = take_ownership();
	const uint64_t *wide = value;
	if (result < 0)
		return result;
	if (size == 2 * sizeof(uint64_t))
		return set_pair(name, wide[0], wide[1]);
	if (size == sizeof(uint32_t))
		return set_number(name, *(const uint32_t *)value);
	if (strcmp(name, "lazy.wait_time_threshold") != 0 || kernel->lacks_waits)
		return -ENOENT;
	kernel->wait_threshold = *wide;
	return 0;
}

static uint64_t fake_ticks(void)
{
	return (uint64_t)clock_now_ns() * DENOMINATOR / NUMERATOR;
}

static struct kd_timebase fake_timebase(void)
{
	return (struct kd_timebase){ NUMERATOR, DENOMINATOR };
}

static int fake_list_pids(int32_t *pids, size_t room)
{
	char pattern[KD_PATH_SIZE];
	snprintf(pattern, sizeof(pattern), "%s/*.process", getenv("FAKE_MAC"));
	glob_t found = { 0 };
	glob(pattern, 0, NULL, &found);
	size_t count = MIN(found.gl_pathc, room);
	for (size_t i = 0; i < count; i++)
		pids[i] = (int32_t)strtol(strrchr(found.gl_pathv[i], '/') + 1, NULL, 10);
	globfree(&found);
	return (int)count;
}

static int fake_list_threads(int32_t pid, uint64_t *tids, size_t room)
{
	AUTO(file_cleanup) FILE *file = open_in_world(pid, "threads");
	struct kd_thread thread;
	size_t count = 0;
	while (file && count < room && fread(&thread, sizeof(thread), 1, file))
		tids[count++] = thread.tid;
	return file ? (int)count : -ESRCH;
}

static int fake_list_disks(struct kd_device *disks, size_t room)
{
	disks[0] = (struct kd_device){ 0x1000004, 512, "disk1s1" };
	return 1;
}

static int fake_describe_process(int32_t pid, bool with_counters, struct kd_process *process)
{
	AUTO(file_cleanup) FILE *file = open_in_world(pid, "process");
	return file && fread(process, sizeof(*process), 1, file) ? 0 : -ESRCH;
}

static int fake_describe_thread(int32_t pid, uint64_t tid, struct kd_thread *thread)
{
	AUTO(file_cleanup) FILE *file = open_in_world(pid, "threads");
	while (file && fread(thread, sizeof(*thread), 1, file))
		if (thread->tid == tid)
			return 0;
	return -ESRCH;
}

static int fake_find_region(int32_t pid, uint64_t address, struct kd_region *region)
{
	AUTO(file_cleanup) FILE *file = open_in_world(pid, "regions");
	while (file && fread(region, sizeof(*region), 1, file) == 1) {
		int is_executable = fgetc(file);
		if (region->start + region->size > address)
			return is_executable;
	}
	return -EINVAL;
}

static int fake_find_shared_cache(struct kd_region *region)
{
	*region = (struct kd_region){ .start = 0x180000000, .size = 0x100000000 };
	memset(region->uuid, 0xca, sizeof(region->uuid));
	return 0;
}

static const struct kd_system fake = {
	fake_sysctl,	      fake_get,		fake_set,
	fake_ticks,	      fake_timebase,	fake_list_pids,
	fake_list_threads,    fake_list_disks,	fake_describe_process,
	fake_describe_thread, fake_find_region, fake_find_shared_cache,
};

const int bridge_socket_type = SOCK_STREAM;

int bridge_create(struct bridge **bridge_ret, const struct bridge_config *config, struct error *err)
{
	return kd_live_create(bridge_ret, &fake, config, err);
}

void bridge_monitor(int socket, pid_t engine)
{
	kd_monitor(socket, &fake);
}

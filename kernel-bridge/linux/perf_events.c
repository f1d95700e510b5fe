#include "kernel-bridge/linux/perf_events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/images.h"
#include "kernel-bridge/linux/privileged.h"

// Each record ends in its time.
union perf_record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		int32_t pid, tid;
		uint64_t start, size, file_offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PATH_MAX + 2 * sizeof(uint64_t)];
	} mapping;
	struct {
		struct perf_event_header header;
		int32_t pid, tid;
	} name;
	struct {
		struct perf_event_header header;
		uint64_t address;
		uint32_t size;
		uint16_t type, flags;
		char name[1024];
	} symbol;
	struct {
		struct perf_event_header header;
		uint64_t id, count;
	} lost;
};

static void copy_out(const struct cpu_events *cpu, uint64_t position, void *out, size_t size)
{
	const char *data = (const char *)cpu->ring + cpu->ring->data_offset;
	size_t offset = position % MAPPING_RING_SIZE, first = MIN(size, MAPPING_RING_SIZE - offset);
	memcpy(mempcpy(out, data + offset, first), data, size - first);
}

static struct perf_event_header next_header(const struct cpu_events *cpu)
{
	struct perf_event_header header;
	copy_out(cpu, cpu->tail, &header, sizeof(header));
	return header;
}

// The kernel lengthens a symbol's record for each listener that got it earlier, so that it ends in
// stale bytes. The time still follows the name.
static size_t time_offset(const struct cpu_events *cpu)
{
	struct perf_event_header header = next_header(cpu);
	if (LIKELY(header.type != PERF_RECORD_KSYMBOL))
		return header.size - sizeof(int64_t);
	union perf_record record;
	copy_out(cpu, cpu->tail, &record, sizeof(record.symbol));
	size_t length = strnlen(record.symbol.name, sizeof(record.symbol.name));
	return offsetof(union perf_record, symbol.name) + ALIGN_UP(length + 1, sizeof(int64_t));
}

static void peek(struct cpu_events *cpu)
{
	cpu->source.time = MERGE_NEVER;
	if (cpu->tail != cpu->head)
		copy_out(cpu, cpu->tail + time_offset(cpu), &cpu->source.time, sizeof(int64_t));
}

static struct process *find_process(struct capture *capture, int32_t pid)
{
	const struct team *team = census_find_team(&capture->keeper.census, pid);
	return team ? process_of(team) : NULL;
}

static bool handle_mapping(struct capture *capture, const union perf_record *record)
{
	struct process *process = find_process(capture, record->mapping.pid);
	if (!process || (process->image_state == IMAGES_UNTRACKED && !process->is_in_exec))
		return true;
	const struct mapping facts = {
		.start = record->mapping.start,
		.end = record->mapping.start + record->mapping.size,
		.file_offset = record->mapping.file_offset,
		.inode = record->mapping.inode,
		.generation = record->mapping.generation,
		.device = kernel_device(record->mapping.major, record->mapping.minor),
		.time = capture->keeper.now,
		.is_new = true,
	};
	const char *path = record->mapping.path;
	AUTO_FREE struct mapping *mapping = mapping_create(&facts, path, strnlen(path, PATH_MAX));
	return !mapping || images_handle_mapping(capture, process, mapping);
}

// Returns false if the record started an errand, and must be handled again after that.
static bool handle_record(struct cpu_events *cpu, const union perf_record *record)
{
	struct capture *capture = cpu->capture;
	if (record->header.type == PERF_RECORD_MMAP2)
		return handle_mapping(capture, record);
	if (record->header.type == PERF_RECORD_COMM &&
	    (record->header.misc & PERF_RECORD_MISC_COMM_EXEC)) {
		struct process *process = find_process(capture, record->name.pid);
		if (process)
			images_begin_exec(process);
	} else if (record->header.type == PERF_RECORD_KSYMBOL &&
		   !(record->symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)) {
		struct bridge_symbol symbol = { record->symbol.address, record->symbol.size,
						record->symbol.name };
		CENSUS_TELL(&capture->keeper, KERNEL_SYMBOL, .symbol = &symbol);
	} else if (record->header.type == PERF_RECORD_LOST) {
		losses_add_from_kernel(&capture->losses, LOSS_IMAGES, record->lost.count,
				       cpu->last_time);
	}
	return true;
}

static enum merge_step take_record(struct merge_source *source)
{
	struct cpu_events *cpu = CONTAINER_OF(source, struct cpu_events, source);
	union perf_record record;
	uint16_t size = next_header(cpu).size;
	record.header.type = 0;
	copy_out(cpu, cpu->tail, &record, MIN(size, sizeof(record)));
	census_advance(&cpu->capture->keeper, source->time);
	if (handle_record(cpu, &record)) {
		cpu->last_time = source->time;
		cpu->tail += size;
		// Release pairs with the kernel's read: we have finished with what it may
		// overwrite.
		__atomic_store_n(&cpu->ring->data_tail, cpu->tail, __ATOMIC_RELEASE);
		peek(cpu);
	}
	return MERGE_NEXT;
}

bool perf_events_open_round(struct capture *capture)
{
	bool is_nearly_full = false;
	for (uint32_t i = 0; i < capture->programs.cpu_count; i++) {
		struct cpu_events *cpu = &capture->perf_events.cpus[i];
		// Acquire pairs with the kernel's barrier before it moves the head.
		cpu->head = cpu->ring ? __atomic_load_n(&cpu->ring->data_head, __ATOMIC_ACQUIRE)
				      : cpu->tail;
		peek(cpu);
		is_nearly_full |= cpu->head - cpu->tail > MAPPING_RING_SIZE / 4 * 3;
	}
	return is_nearly_full;
}

static size_t ring_bytes(void)
{
	return (size_t)getpagesize() + MAPPING_RING_SIZE;
}

static void close_mappings(struct cpu_events *cpu)
{
	if (cpu->ring)
		munmap(TAKE_PTR(cpu->ring), ring_bytes());
	fd_cleanup(&cpu->mappings_fd);
	cpu->head = cpu->tail = 0;
}

static int open_mappings(struct capture *capture, struct cpu_events *cpu, int number)
{
	AUTO_CLOSE int fd =
		privileged_open(capture->config.monitor_socket,
				&(struct privileged_request){ OPEN_MAPPING_EVENTS, .cpu = number });
	if (fd < 0)
		return fd;
	struct epoll_event when_filling = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(capture->bridge.fd, EPOLL_CTL_ADD, fd, &when_filling) < 0)
		return -errno;
	void *ring = mmap(NULL, ring_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return -errno;
	cpu->ring = ring;
	cpu->mappings_fd = TAKE_FD(fd);
	cpu->last_time = clock_now_ns();
	return 0;
}

static int open_sampler(struct capture *capture, struct cpu_events *cpu, int number)
{
	struct privileged_request request = { OPEN_SAMPLER, .cpu = number,
					      .period_ns = capture->perf_events.period_ns };
	AUTO_CLOSE int fd = privileged_open(capture->config.monitor_socket, &request);
	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, capture->programs.sample_fd) < 0 ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return -errno;
	cpu->sampler_fd = TAKE_FD(fd);
	return 0;
}

static int update_cpu(struct capture *capture, int number)
{
	const struct perf_events *events = &capture->perf_events;
	struct cpu_events *cpu = &events->cpus[number];
	if (!events->period_ns)
		fd_cleanup(&cpu->sampler_fd);
	if (!events->wants_mappings)
		close_mappings(cpu);
	int result = events->wants_mappings && !cpu->ring ? open_mappings(capture, cpu, number) : 0;
	if (result == 0 && events->period_ns && cpu->sampler_fd < 0)
		result = open_sampler(capture, cpu, number);
	return result == -ENODEV ? 0 : result; // offline
}

static int check_rate(const struct perf_events *events, uint64_t period_ns, struct error *err)
{
	char text[32] = "";
	uint64_t rate = period_ns ? NS_PER_S / period_ns : 0;
	uint64_t max_rate = pread(events->max_rate_fd, text, sizeof(text) - 1, 0) > 0
				    ? strtoull(text, NULL, 10)
				    : rate;
	if (rate <= max_rate)
		return 0;
	return error_set(err, -ERANGE,
			 "cannot sample at %" PRIu64 " Hz: the kernel allows %" PRIu64 " Hz\n"
			 "  pass -F %" PRIu64 ", or raise the limit:\n"
			 "  sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
			 rate, max_rate, max_rate, rate);
}

int perf_events_set(struct capture *capture, uint64_t period_ns, bool wants_mappings,
		    struct error *err)
{
	struct perf_events *events = &capture->perf_events;
	bool is_new_period = period_ns != events->period_ns;
	if (!is_new_period && wants_mappings == events->wants_mappings)
		return 0;
	int result = is_new_period ? check_rate(events, period_ns, err) : 0;
	if (result < 0)
		return result;
	events->period_ns = period_ns;
	events->wants_mappings = wants_mappings;
	if (period_ns)
		*capture->programs.sample_period_ns = period_ns;

	for (uint32_t i = 0; i < capture->programs.cpu_count; i++) {
		if (is_new_period && period_ns && events->cpus[i].sampler_fd >= 0)
			ioctl(events->cpus[i].sampler_fd, PERF_EVENT_IOC_PERIOD, &period_ns);
		result = update_cpu(capture, (int)i);
		if (result < 0)
			return error_set(
				err, -EOPNOTSUPP,
				"cannot open a perf event on CPU %u: %s\n"
				"  the daemon needs CAP_SYS_ADMIN, and 516 KiB of locked memory for each CPU",
				i, strerror(-result));
	}
	return 0;
}

void perf_events_follow_hotplug(struct capture *capture)
{
	for (uint32_t i = 0; i < capture->programs.cpu_count; i++) {
		struct cpu_events *cpu = &capture->perf_events.cpus[i];
		__u64 *was_hotplugged = &capture->programs.cpu_states[i].was_hotplugged;
		if (!*was_hotplugged)
			continue;
		*was_hotplugged = 0;
		fd_cleanup(&cpu->sampler_fd);
		close_mappings(cpu);
		int result = update_cpu(capture, (int)i);
		if (result < 0)
			log_line("cannot sample CPU %u again: %s", i, strerror(-result));
		losses_repair_later(&capture->losses, LOSS_IMAGES);
	}
}

int perf_events_init(struct capture *capture)
{
	struct perf_events *events = &capture->perf_events;
	events->cpus = calloc(capture->programs.cpu_count, sizeof(*events->cpus));
	if (!events->cpus)
		return -ENOMEM;
	for (uint32_t i = 0; i < capture->programs.cpu_count; i++)
		events->cpus[i] =
			(struct cpu_events){ { MERGE_NEVER, take_record }, capture, -1, -1 };
	events->max_rate_fd =
		open("/proc/sys/kernel/perf_event_max_sample_rate", O_RDONLY | O_CLOEXEC);
	return 0;
}

void perf_events_deinit(struct capture *capture)
{
	if (!capture->perf_events.cpus)
		return;
	fd_cleanup(&capture->perf_events.max_rate_fd);
	free(capture->perf_events.cpus);
}

int perf_events_start(struct capture *capture)
{
	for (uint32_t i = 0; i < capture->programs.cpu_count; i++)
		if (merge_add(&capture->merge, &capture->perf_events.cpus[i].source) < 0)
			return -ENOMEM;
	return 0;
}

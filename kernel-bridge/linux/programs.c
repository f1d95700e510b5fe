#include "kernel-bridge/linux/programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/cleanup.h"
#include "base/linux_level.h"
#include "base/log.h"
#include "kernel-bridge/linux/kernel_facts.h"

#include "capture.skeleton.h"

struct hook {
	const char *name;
	uint32_t wants;
	enum loss_kind loss;
};

// In the order of attaching: the end of a thing before its start, so that nothing is left open.
static const struct hook hooks[] = {
	{ "on_hotplug", WANT_TASKS, LOSS_TASKS },      { "on_task_exit", WANT_TASKS, LOSS_TASKS },
	{ "on_exec", WANT_TASKS, LOSS_TASKS },	       { "on_rename", WANT_TASKS, LOSS_TASKS },
	{ "on_move", WANT_TASKS, LOSS_TASKS },	       { "on_fork", WANT_TASKS, LOSS_TASKS },
	{ "on_waking", WANT_SCHED, LOSS_KINDS }, // a miss costs only the waker's name
	{ "on_remote_call", WANT_SCHED, LOSS_KINDS },  { "on_wakeup", WANT_SCHED, LOSS_SCHED },
	{ "on_first_wakeup", WANT_SCHED, LOSS_SCHED }, { "on_switch", WANT_SCHED, LOSS_SCHED },
	{ "on_io_complete", WANT_IO, LOSS_IO },	       { "on_io_requeue", WANT_IO, LOSS_IO },
	{ "on_io_issue", WANT_IO, LOSS_IO },	       { "on_io_merge", WANT_IO, LOSS_IO },
	{ "on_io_submit", WANT_IO, LOSS_IO },
};

uint32_t wants_of_flags(uint32_t flags)
{
	return (flags & B_SYSTEM_PROFILER_IMAGE_EVENTS ? WANT_IMAGES : 0) |
	       (flags & B_SYSTEM_PROFILER_SAMPLING_EVENTS ? WANT_SAMPLES | WANT_IMAGES : 0) |
	       (flags & B_SYSTEM_PROFILER_SCHEDULING_EVENTS ? WANT_SCHED : 0) |
	       (flags & B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS ? WANT_IO : 0) |
	       (flags & PROFILERD_OFFCPU_EVENTS ? WANT_OFFCPU | WANT_SCHED | WANT_IMAGES : 0) |
	       (flags & PROFILERD_SNAPSHOT_EVENTS ? WANT_SNAPSHOTS : 0) |
	       (flags & BRIDGE_GUARDED ? WANT_GUARDED : 0) |
	       (flags & BRIDGE_UNMETERED ? WANT_UNMETERED : 0);
}

static const struct bpf_prog_skeleton *program_of(const struct programs *programs,
						  const struct hook *hook)
{
	const struct bpf_prog_skeleton *program = programs->skeleton->skeleton->progs;
	while (strcmp(program->name, hook->name) != 0)
		program++;
	return program;
}

// A ring should last through a stall of 100 ms, but many CPUs are seldom all that busy.
static size_t ring_size(size_t size_for_few, size_t least, uint32_t cpu_count)
{
	return MAX(size_for_few / (cpu_count <= 4 ? 1 : cpu_count <= 8 ? 2 : 4), least);
}

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map_shared(int fd, size_t size, int protection, off_t offset)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, offset);
	return memory == MAP_FAILED ? NULL : memory;
}

static size_t array_bytes(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

static void *map_array(const struct bpf_map *map)
{
	return map_shared(bpf_map__fd(map), array_bytes(map), PROT_READ | PROT_WRITE, 0);
}

static int ring_buffer_init(struct ring_buffer *ring, int fd, size_t size)
{
	if (fd < 0)
		return -errno;
	*ring = (struct ring_buffer){ .fd = fd, .size = size };
	ring->consumed = map_shared(fd, page_size(), PROT_READ | PROT_WRITE, 0);
	ring->produced = map_shared(fd, page_size() + 2 * size, PROT_READ, (off_t)page_size());
	if (!ring->consumed || !ring->produced)
		return -ENOMEM;
	ring->data = (const uint8_t *)ring->produced + page_size();
	return 0;
}

static void ring_buffer_deinit(struct ring_buffer *ring)
{
	if (ring->consumed)
		munmap(ring->consumed, page_size());
	if (ring->produced)
		munmap((void *)ring->produced, page_size() + 2 * ring->size);
	if (ring->size)
		close(ring->fd);
}

static int share_memory(struct programs *programs)
{
	struct capture_bpf *bpf = programs->skeleton;
	programs->cpu_states = map_array(bpf->maps.cpu_states);
	programs->sched_rings = map_array(bpf->maps.sched_rings);
	programs->sleeper_stack = map_array(bpf->maps.sleeper_stack);
	programs->rings =
		calloc((size_t)programs->cpu_count * RING_KINDS, sizeof(*programs->rings));
	if (!programs->cpu_states || !programs->sched_rings || !programs->sleeper_stack ||
	    !programs->rings)
		return -ENOMEM;
	programs->wanted_everywhere = &bpf->bss->wanted_everywhere;
	programs->wanted_by_process = bpf->bss->wanted_by_process;
	programs->sample_period_ns = &bpf->bss->sample_period_ns;
	programs->quota_page_cost_ns = &bpf->bss->quota_page_cost_ns;
	programs->new_program_time = &bpf->bss->new_program_time;
	programs->scan_mode = &bpf->bss->scan_mode;
	return ring_buffer_init(&programs->doorbell, dup(bpf_map__fd(bpf->maps.doorbell)),
				bpf_map__max_entries(bpf->maps.doorbell));
}

static int create_rings(struct programs *programs)
{
	uint32_t count = programs->cpu_count * RING_KINDS;
	AUTO_FREE uint32_t *indexes = calloc(count, sizeof(*indexes));
	AUTO_FREE int *fds = calloc(count, sizeof(*fds));
	if (!indexes || !fds)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t size = programs->skeleton->rodata->ring_sizes[i % RING_KINDS];
		indexes[i] = i;
		fds[i] = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "profilerd_ring", 0, 0, size, NULL);
		int result = ring_buffer_init(&programs->rings[i], fds[i], size);
		if (result < 0)
			return result;
	}
	// Each call that updates a map of maps waits for every CPU.
	return bpf_map_update_batch(bpf_map__fd(programs->skeleton->maps.rings), indexes, fds,
				    &count, NULL);
}

static int configure(struct programs *programs, const uint8_t *syscall_traits, struct error *err)
{
	struct capture_bpf *bpf = programs->skeleton;
	struct stat pid_namespace;
	struct utsname kernel;
	int cpus = libbpf_num_possible_cpus();
	if (cpus < 0 || stat("/proc/self/ns/pid", &pid_namespace) < 0 || uname(&kernel) < 0)
		return error_errno(err, "cannot read /proc and /sys, which must be mounted");
	programs->cpu_count = (uint32_t)cpus;
	programs->sched_ring_slots =
		ring_size(8 * MIB, 2 * MIB, cpus) / sizeof(struct sched_record);
	programs->samples_can_copy =
		linux_lets_samples_copy(linux_level(kernel.release, kernel.version));
	if (!programs->samples_can_copy)
		log_line("kernel %s can deadlock if a sample copies its stack, so samples follow "
			 "frame pointers; 6.1.36, 6.3.10 and later give whole stacks",
			 kernel.release);

	bpf->rodata->sched_ring_slots = programs->sched_ring_slots;
	bpf->rodata->ring_sizes[RING_EVENTS] = ring_size(2 * MIB, MIB, cpus);
	bpf->rodata->ring_sizes[RING_STACKS] = ring_size(8 * MIB, 4 * MIB, cpus);
	bpf->rodata->samples_can_copy = programs->samples_can_copy;
	struct kernel_types types = kernel_read_types();
	bpf->rodata->per_cpu_offsets = types.per_cpu_offsets;
	bpf->rodata->kernel_is_recent = types.is_recent;
	bpf_program__set_autoload(
		types.is_recent ? bpf->progs.on_waking : bpf->progs.on_remote_call, false);
	bpf->rodata->daemon_pid_namespace = programs->pid_namespace = pid_namespace.st_ino;
	memcpy(bpf->rodata->syscall_traits, syscall_traits, SYSCALL_LIMIT);
	bpf_map__set_max_entries(bpf->maps.cpu_states, cpus);
	bpf_map__set_max_entries(bpf->maps.sched_rings, cpus * programs->sched_ring_slots);
	bpf_map__set_max_entries(bpf->maps.rings, cpus * RING_KINDS);
	bpf_map__set_max_entries(bpf->maps.scratches, 1 + cpus * SCRATCH_USERS);
	return 0;
}

static int print_if_asked(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_WARN && getenv("PROFILERD_BPF_LOG")
		       ? vfprintf(stderr, format, arguments)
		       : 0;
}

static int explain_load_failure(int code, struct error *err)
{
	if (code == -EPERM)
		return error_set(err, code,
				 "not allowed to load BPF programs\n"
				 "  run profilerd as root, outside any user namespace; in a "
				 "container, add --privileged");
	if (access("/sys/kernel/btf/vmlinux", R_OK) < 0)
		return error_set(
			err, -EOPNOTSUPP,
			"the kernel does not describe its types in /sys/kernel/btf/vmlinux\n"
			"  boot a kernel built with CONFIG_DEBUG_INFO_BTF, such as Debian's");
	return error_set(
		err, -EOPNOTSUPP,
		"the kernel refused the BPF programs: %s\n"
		"  profilerd needs Linux 6.1 or later; PROFILERD_BPF_LOG=1 shows the reason",
		strerror(-code));
}

int programs_init(struct programs *programs, const uint8_t *syscall_traits, struct error *err)
{
	libbpf_set_print(print_if_asked);
	struct capture_bpf *bpf = programs->skeleton = capture_bpf__open();
	if (!bpf)
		return error_errno(err, "cannot open the BPF programs");
	int result = configure(programs, syscall_traits, err);
	if (result < 0)
		return result;
	result = capture_bpf__load(bpf);
	if (result < 0)
		return explain_load_failure(result, err);
	result = share_memory(programs);
	if (result == 0)
		result = create_rings(programs);
	if (result < 0)
		return error_system(err, result, "cannot create the kernel's rings");

	// An iterator runs only while it is read.
	bpf->links.scan_tasks = bpf_program__attach_iter(bpf->progs.scan_tasks, NULL);
	if (!bpf->links.scan_tasks)
		return error_errno(err, "cannot attach the BPF task iterator");
	programs->scan_link_fd = bpf_link__fd(bpf->links.scan_tasks);
	programs->sample_fd = bpf_program__fd(bpf->progs.on_sample);
	programs->read_sleeper_fd = bpf_program__fd(bpf->progs.read_sleeper);
	return 0;
}

void programs_deinit(struct programs *programs)
{
	struct capture_bpf *bpf = programs->skeleton;
	for (size_t i = 0; programs->rings && i < (size_t)programs->cpu_count * RING_KINDS; i++)
		ring_buffer_deinit(&programs->rings[i]);
	ring_buffer_deinit(&programs->doorbell);
	if (programs->cpu_states)
		munmap(programs->cpu_states, array_bytes(bpf->maps.cpu_states));
	if (programs->sched_rings)
		munmap(programs->sched_rings, array_bytes(bpf->maps.sched_rings));
	if (programs->sleeper_stack)
		munmap(programs->sleeper_stack, array_bytes(bpf->maps.sleeper_stack));
	free(programs->rings);
	free(programs->watched_keys.items);
	capture_bpf__destroy(bpf);
}

int programs_attach(struct programs *programs, uint32_t wants, struct error *err)
{
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		const struct bpf_prog_skeleton *program = program_of(programs, hook);
		if (!(wants & hook->wants)) {
			bpf_link__destroy(TAKE_PTR(*program->link));
		} else if (!*program->link && bpf_program__autoload(*program->prog)) {
			*program->link = bpf_program__attach(*program->prog);
			if (!*program->link)
				return error_set(err, -EOPNOTSUPP, "cannot attach to %s: %s",
						 bpf_program__section_name(*program->prog),
						 strerror(errno));
		}
	}
	if (programs->attached && !wants)
		memset(programs->skeleton->bss, 0, sizeof(*programs->skeleton->bss));
	programs->attached = wants;
	return 0;
}

static uint64_t watch_key(const struct bridge_watch *watch)
{
	return watch->id | (watch->is_user ? WATCHED_USER : 0);
}

static uint8_t watched_wants(const struct bridge_watch *watches, size_t count, uint64_t key)
{
	uint8_t wants = 0;
	for (size_t i = 0; i < count; i++)
		if (watch_key(&watches[i]) == key)
			wants |= wants_of_flags(watches[i].flags);
	return wants;
}

int programs_watch(struct programs *programs, const struct bridge_watch *watches, size_t count,
		   struct error *err)
{
	int map = bpf_map__fd(programs->skeleton->maps.watched);
	if (ARRAY_RESERVE(&programs->watched_keys, count) < 0)
		return error_no_memory(err);
	while (programs->watched_keys.count) {
		uint64_t key = programs->watched_keys.items[--programs->watched_keys.count];
		if (!watched_wants(watches, count, key))
			bpf_map_delete_elem(map, &key);
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t key = watch_key(&watches[i]);
		uint8_t wants = watched_wants(watches, count, key);
		programs->watched_keys.items[programs->watched_keys.count++] = key;
		if (bpf_map_update_elem(map, &key, &wants, BPF_ANY) < 0)
			return error_system(err, -EDQUOT, "cannot watch %zu cgroups and users",
					    count);
	}
	return 0;
}

void programs_count_misses(const struct programs *programs, uint64_t counts_ret[LOSS_KINDS])
{
	memset(counts_ret, 0, LOSS_KINDS * sizeof(*counts_ret));
	for (const struct hook *hook = hooks; hook < hooks + ARRAY_SIZE(hooks); hook++) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);
		int fd = bpf_program__fd(*program_of(programs, hook)->prog);
		if (hook->loss != LOSS_KINDS && bpf_obj_get_info_by_fd(fd, &info, &size) == 0)
			counts_ret[hook->loss] += info.recursion_misses;
	}
}

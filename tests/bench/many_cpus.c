// Feeds the daemon's path, from the kernel's rings to a subscriber's, with a schedule recorded on a
// few CPUs and copied to many. It reads lines of "time cpu task other state" in time
// order, and prints how many records went in, how many events came out, and the CPU nanoseconds.
#include <err.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "daemon/view/view.h"
#include "kernel-bridge/linux/capture.h"

#define RING_SLOTS 32768
#define TASKS_PER_COPY 8192
#define STEP_NS (200 * NS_PER_US)
#define RING_SIZE (16 * MIB)

static struct capture capture;
static struct view view;
static uint8_t wanted_everywhere = WANT_SCHED;

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);
	if (!memory)
		errx(1, "out of memory");
	return memory;
}

static void deliver(void *context, const struct bridge_event *event)
{
	view_deliver(&view, event);
}

static void ignore_scope(void *context, const struct view *changed, const struct team *team)
{
}

static void set_up(uint32_t cpu_count)
{
	static uint64_t empty;
	struct programs *programs = &capture.programs;
	*programs = (struct programs){
		.cpu_count = cpu_count,
		.attached = WANT_TASKS | WANT_SCHED,
		.wanted_everywhere = &wanted_everywhere,
		.cpu_states = allocate(cpu_count, sizeof(struct cpu_state)),
		.sched_rings =
			allocate((size_t)cpu_count * RING_SLOTS, sizeof(struct sched_record)),
		.sched_ring_slots = RING_SLOTS,
		.rings = allocate((size_t)cpu_count * RING_KINDS, sizeof(struct ring_buffer)),
		.doorbell = { .consumed = &empty, .produced = &empty },
	};
	for (size_t i = 0; i < (size_t)cpu_count * RING_KINDS; i++)
		programs->rings[i] = programs->doorbell;
	capture.config.max_threads = SIZE_MAX;
	syscalls_init(&capture.waits.syscalls);
	tasks_init(&capture);
	capture.keeper.sink.deliver = deliver;

	view = (struct view){
		.settings = { .flags = B_SYSTEM_PROFILER_THREAD_EVENTS |
				       B_SYSTEM_PROFILER_SCHEDULING_EVENTS |
				       PROFILERD_DETAIL_EVENTS,
			      .progress_period_ns = NS_PER_S,
			      .max_wait_objects = SIZE_MAX },
		.census = &capture.keeper.census,
		.scope.caller.sees_everything = true,
		.scope_changed = ignore_scope,
	};
	if (feeds_init(&capture) < 0 || feeds_start(&capture) < 0 ||
	    outlet_init(&view.outlet, allocate(1, RING_SIZE), RING_SIZE) < 0 ||
	    view_init(&view) < 0)
		errx(1, "out of memory");
}

// Returns the key of a recorded task in one copy, and adds that task if it is new.
static uint32_t task_in_copy(uint32_t task, uint32_t copy)
{
	uint32_t key = task ? copy * TASKS_PER_COPY + task : 0;
	if (key && !capture_find_task(&capture, key))
		tasks_handle(&capture,
			     &(struct task_record){ .header = { .task = key, .type = RECORD_FORK },
						    .process = key,
						    .tid = (int32_t)key,
						    .pid = (int32_t)key,
						    .state = STATE_RUNNABLE });
	return key;
}

// Returns the number of records, once one ring is full.
static uint64_t fill_rings(uint32_t recorded_cpus)
{
	const struct programs *programs = &capture.programs;
	uint64_t count = 0;
	char line[128];
	while (fgets(line, sizeof(line), stdin)) {
		uint64_t fields[5];
		char *at = line;
		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strtoull(at, &at, 10);
		for (uint32_t copy = 0; copy < programs->cpu_count / recorded_cpus;
		     copy++, count++) {
			size_t cpu = (size_t)copy * recorded_cpus + fields[1];
			__u64 *head = &programs->cpu_states[cpu].sched_head;
			if (*head == RING_SLOTS)
				return count;
			// Each copy has a clock of its own, so that they take turns at random.
			programs->sched_rings[cpu * RING_SLOTS + (*head)++] = (struct sched_record){
				.time = 1 + fields[0] + fields[0] * copy / 4096 +
					id_mix(1, copy) % NS_PER_MS,
				.task = task_in_copy(fields[2], copy),
				.other = task_in_copy(fields[3], copy),
				.state = fields[4],
				.priority = 121,
			};
		}
	}
	return count;
}

static bool is_drained(void)
{
	for (size_t i = 0; i < capture.feeds.count; i++)
		if (capture.feeds.items[i].head != capture.feeds.items[i].tail)
			return false;
	return true;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: many_cpus CPUS RECORDED_CPUS <schedule");
	set_up(strtoul(argv[1], NULL, 10));
	uint64_t records = fill_rings(strtoul(argv[2], NULL, 10));
	view_open(&view, 0);

	int64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), until = 0;
	do {
		feeds_open_round(&capture);
		merge_run(&capture.merge, until += STEP_NS);
		feeds_close_round(&capture, true);
		outlet_flush(&view.outlet);
		outlet_release(&view.outlet, view.outlet.ring.size);
		view_catch_up(&view);
	} while (!is_drained());
	if (view.dropped)
		errx(1, "%" PRIu64 " events were dropped", view.dropped);
	printf("%" PRIu64 " %" PRIu64 " %" PRId64 "\n", records, view.events,
	       clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start);
	return 0;
}

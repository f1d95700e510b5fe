// A random kernel with gaps, and two views of it: one with room for everything, and one with a
// small ring and a reader that stalls. tests/system/test_views.py checks what they wrote.
//
//   simulator SEED FLAGS SCOPE DIRECTORY
#include <assert.h>
#include <err.h>
#include <string.h>

#include "base/cleanup.h"
#include "daemon/view/view.h"
#include "kernel-bridge/census_change.h"
#include "tests/unit/random.h"

#define CPUS 3
#define STEPS 12000
#define MAX_THREADS 40
#define USER 1000
#define CGROUP 7
#define FIRST_PID 1
#define KERNEL_TEXT 0xffffffff81000000

struct reader {
	struct view view;
	FILE *output;
	bool is_stalled;
};

static struct random dice;
static struct census_keeper keeper;
static struct team kernel;
static struct thread idle, stranger, *running[CPUS];
static ARRAY(struct thread *) threads;
static struct wait_object wait_objects[300];
static struct reader readers[2];
static bool is_gap; // the kernel reports no scheduling

static uint32_t pick(size_t limit)
{
	return (uint32_t)random_below(&dice, limit);
}

static void deliver(void *context, const struct bridge_event *event)
{
	if (is_gap && (event->type == BRIDGE_SWITCH || event->type == BRIDGE_WAKEUP))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		view_deliver(&readers[i].view, event);
}

// Ids come from a small range, so that they are used again.
static int32_t free_id(void)
{
	for (;;) {
		int32_t id = FIRST_PID + (threads.count ? (int32_t)pick(2 * MAX_THREADS) : 0);
		bool is_taken = census_find_team(&keeper.census, id);
		for (size_t i = 0; i < threads.count; i++)
			is_taken |= threads.items[i]->id == id;
		if (!is_taken)
			return id;
	}
}

static void add_thread(struct team *team, int32_t id)
{
	struct thread *thread = calloc(1, sizeof(*thread));
	*thread =
		(struct thread){ .id = id, .state = B_THREAD_SUSPENDED, .priority = 1 + pick(20) };
	memcpy(thread->name, team->name, sizeof(thread->name));
	if (ARRAY_PUSH(&threads, thread) < 0 || census_add_thread(&keeper, thread, team) < 0)
		errx(1, "out of memory");
}

static void add_image(struct team *team, uint64_t start)
{
	size_t index = team_image_index(team, start);
	if (index < team->images.count && team->images.items[index]->start == start) {
		struct image *old = team->images.items[index];
		census_remove_image(&keeper, team, index);
		free(old);
	}
	struct image *image = calloc(1, sizeof(*image) + 8);
	*image = (struct image){ .type = B_LIBRARY_IMAGE, .start = start, .end = start + 0x1000 };
	memcpy(image->path, "/lib", 5);
	census_add_image(&keeper, team, image);
}

static void free_images(struct team *team)
{
	while (team->images.count)
		free(team->images.items[--team->images.count]);
}

static void choose_place(struct team *team)
{
	team->cgroup_ids.count = 0;
	if (pick(3))
		ARRAY_PUSH(&team->cgroup_ids, CGROUP);
}

static void choose_owner(struct team *team)
{
	team->owner = (struct team_owner){ .uid = pick(8) ? USER : 0,
					   .gid = pick(16) ? USER : 0,
					   .is_private = !pick(16),
					   .capabilities = !pick(16) };
}

static void add_team(int32_t id, int32_t parent_id, uint32_t flags)
{
	struct team *team = calloc(1, sizeof(*team));
	*team = (struct team){ .id = id,
			       .parent_id = parent_id,
			       .flags = flags,
			       .start_time = keeper.now,
			       .name = "forked",
			       .args = strdup("forked 1 2"),
			       .cgroup = strdup("/") };
	choose_place(team);
	choose_owner(team);
	census_add_team(&keeper, team, census_find_team(&keeper.census, parent_id));
	add_thread(team, team->id);
	add_image(team, 0x10000);
}

// After a loss, a scan finds a child before its parent.
static void find_family(void)
{
	int32_t parent_id = free_id(), child_id = parent_id;
	while (child_id == parent_id)
		child_id = free_id();
	add_team(child_id, parent_id, PROFILERD_TASK_PRESENT);
	add_team(parent_id, FIRST_PID, PROFILERD_TASK_PRESENT);
	CENSUS_TELL(&keeper, PROGRESS);
	if (keeper.sink.deliver && readers[0].view.scope.by_descent)
		assert(view_holds(&readers[0].view, census_find_team(&keeper.census, child_id)));
}

static void switch_to(uint32_t cpu, struct thread *next, uint8_t state)
{
	struct thread *previous = running[cpu];
	if (previous->id) {
		previous->state = state;
		previous->wait_object = &wait_objects[pick(ARRAY_SIZE(wait_objects))];
	}
	if (next->id) {
		next->state = B_THREAD_RUNNING;
		next->cpu = cpu;
	}
	running[cpu] = next;
	if (next != previous)
		CENSUS_TELL(&keeper, SWITCH, .cpu = cpu, .thread = next, .previous = previous);
}

static void end_thread(struct thread *thread)
{
	struct team *team = thread->team;
	if (thread->state == B_THREAD_RUNNING)
		switch_to(thread->cpu, &idle, B_THREAD_EXITING);
	census_remove_thread(&keeper, thread);
	for (size_t i = 0; i < threads.count; i++)
		if (threads.items[i] == thread)
			threads.items[i] = threads.items[--threads.count];
	free(thread);
	if (!TAILQ_EMPTY(&team->threads))
		return;
	census_remove_team(&keeper, team);
	free_images(team);
	team_deinit(team);
	free(team);
}

static void exec_team(struct team *team)
{
	struct thread *main_thread = TAILQ_FIRST(&team->threads);
	if (main_thread->id != team->id)
		return;
	free_images(team);
	snprintf(team->name, sizeof(team->name), "program %u", pick(1000));
	memcpy(main_thread->name, team->name, sizeof(team->name));
	CENSUS_TELL(&keeper, TEAM_EXEC, .team = team);
	add_image(team, 0x20000);
}

static void change_life(struct thread *thread)
{
	struct team *team = thread->team;
	switch (pick(10)) {
	case 0:
		if (threads.count < MAX_THREADS && pick(4))
			add_team(free_id(), pick(2) ? team->id : FIRST_PID, 0);
		else if (threads.count < MAX_THREADS)
			find_family();
		break;
	case 1:
		if (threads.count < MAX_THREADS)
			add_thread(team, free_id());
		break;
	case 2:
	case 3:
		if (thread->id != FIRST_PID && threads.count > MAX_THREADS / 2)
			end_thread(thread);
		break;
	case 4:
		exec_team(team);
		break;
	case 5:
		snprintf(thread->name, sizeof(thread->name), "thread %u", pick(1000));
		CENSUS_TELL(&keeper, THREAD_RENAMED, .team = team, .thread = thread);
		break;
	case 6:
		choose_place(team);
		CENSUS_TELL(&keeper, TEAM_MOVED, .team = team);
		break;
	case 7:
		choose_owner(team);
		CENSUS_TELL(&keeper, TEAM_OWNER_CHANGED, .team = team);
		break;
	default:
		add_image(team, 0x10000 * (1 + pick(4)));
	}
}

static void tell_stack(enum bridge_event_type type, const struct thread *thread)
{
	uint64_t frames[30] = { KERNEL_TEXT + 1 };
	for (size_t i = 1; i < ARRAY_SIZE(frames); i++)
		frames[i] = thread->team->images.items[pick(thread->team->images.count)]->start + 8;
	struct bridge_stack stack = { frames, 1 + pick(ARRAY_SIZE(frames)), 1, .period_ns = 1000 };
	census_tell(&keeper,
		    &(struct bridge_event){
			    .type = type, .cpu = thread->cpu, .thread = thread, .stack = &stack });
}

static void wake(struct thread *thread, uint32_t cpu)
{
	struct bridge_wakeup wakeup = { running[cpu], 5, pick(3), pick(2) };
	if (thread->state == B_THREAD_SUSPENDED)
		wakeup.duration_ns = -1;
	else if (!wakeup.inferred)
		tell_stack(BRIDGE_BLOCKED_STACK, thread);
	thread->state = B_THREAD_READY;
	CENSUS_TELL(&keeper, WAKEUP, .cpu = cpu, .thread = thread, .wakeup = &wakeup);
}

static void do_io(const struct thread *thread)
{
	static uint64_t last_key;
	if (keeper.census.devices.count < 3 && (!keeper.census.devices.count || !pick(20)))
		census_add_device(&keeper, "disk");
	struct bridge_io io = { keeper.census.devices.items[pick(keeper.census.devices.count)],
				.request = ++last_key };
	for (int type = BRIDGE_IO_SCHEDULED; type <= BRIDGE_IO_FINISHED; type++)
		census_tell(&keeper, &(struct bridge_event){ type, .thread = thread, .io = &io });
}

static void schedule(struct thread *thread)
{
	uint32_t cpu = pick(CPUS);
	uint8_t state = pick(3) ? B_THREAD_WAITING : B_THREAD_READY;
	if (thread->state == B_THREAD_READY)
		switch_to(cpu, thread, state);
	else if (thread->state != B_THREAD_RUNNING)
		wake(thread, cpu);
	else if (pick(2))
		switch_to(thread->cpu, pick(3) ? &idle : &stranger, state);
	else if (pick(3))
		tell_stack(BRIDGE_SAMPLE, thread);
	else
		do_io(thread);
}

// A short gap goes unnoticed. After a long one the bridge reads every thread's state afresh.
static void end_gap(bool is_noticed)
{
	is_gap = false;
	if (!is_noticed)
		return;
	struct bridge_loss loss = { B_SYSTEM_PROFILER_SCHEDULING_EVENTS, 1, keeper.now - 1 };
	CENSUS_TELL(&keeper, LOST, .loss = &loss);
	for (size_t i = 0; i < threads.count; i++)
		CENSUS_TELL(&keeper, THREAD_STATE_FOUND, .team = threads.items[i]->team,
			    .thread = threads.items[i]);
}

static void take_step(void)
{
	keeper.now += pick(3);
	struct thread *thread = threads.items[pick(threads.count)];
	if (pick(12))
		schedule(thread);
	else
		change_life(thread);
	if (is_gap && !pick(10))
		end_gap(pick(2));
	is_gap |= !pick(300);
}

static bool read_ring(struct reader *reader)
{
	struct ring *ring = &reader->view.outlet.ring;
	struct profilerd_events events;
	outlet_flush(&reader->view.outlet);
	size_t size = ring->size;
	if (!ring_events(ring->header, ring->capacity + sizeof(*ring->header), ring->start, size,
			 &events))
		errx(1, "the ring is broken");
	for (const struct system_profiler_event_header *event;
	     (event = profilerd_events_next(&events));)
		fwrite(event, sizeof(*event) + event->size, 1, reader->output);
	outlet_release(&reader->view.outlet, size);
	view_catch_up(&reader->view);
	return size;
}

static void ignore_scope_change(void *context, const struct view *view, const struct team *team)
{
}

static void subscribe(struct reader *reader, uint32_t flags, const char *scope, size_t size,
		      const char *path)
{
	struct view *view = &reader->view;
	view->settings = (struct view_settings){ flags, 20, 1000, 1000, 500, 128, flags & 0x100 };
	view->scope.caller = (struct caller){ .uid = USER,
					      .gid = USER,
					      .sees_everything = strcmp(scope, "user") != 0 };
	view->scope.cgroup = strcmp(scope, "cgroup") == 0 ? CGROUP : 0;
	view->census = &keeper.census;
	view->scope_changed = ignore_scope_change;
	reader->output = fopen(path, "w");
	struct error error;
	if (!reader->output || outlet_init(&view->outlet, calloc(1, size), size) < 0 ||
	    (strcmp(scope, "pids") == 0 &&
	     scope_follow_pids(&view->scope, view->census, (int32_t[]){ FIRST_PID }, 1, &error) <
		     0) ||
	    view_init(view) < 0)
		err(1, "cannot subscribe");
}

static void finish(struct reader *reader)
{
	reader->view.settings.present_state_size = MIB;
	view_close(&reader->view, keeper.now);
	while (read_ring(reader))
		;
	assert(!reader->view.outlet.failed && !outlet_staged(&reader->view.outlet));
	printf("dropped %" PRIu64 "\n", reader->view.dropped);
	fclose(reader->output);
	free(reader->view.outlet.ring.header);
	view_release(&reader->view);
}

// Prints the truth about everything, in the scope or not, and frees it.
static void print_census(void)
{
	keeper.sink.deliver = NULL;
	const struct team *team;
	TAILQ_FOREACH(team, &keeper.census.teams, in_census) {
		bool is_users = team->owner.uid == USER && team->owner.gid == USER &&
				!team->owner.is_private && !team->owner.capabilities;
		printf("team %d %d %zu", team->id, is_users, team->cgroup_ids.count);
		for (size_t i = 0; i < team->images.count; i++)
			printf(" %d", team->images.items[i]->id);
		putchar('\n');
	}
	for (size_t i = 0; i < threads.count; i++)
		printf("thread %d %d %d %s\n", threads.items[i]->id, threads.items[i]->team->id,
		       threads.items[i]->state, threads.items[i]->name);
	while (threads.count)
		end_thread(threads.items[0]);
}

static void boot(void)
{
	census_init(&keeper, CPUS, &kernel, &idle, &stranger);
	keeper.now = 1000;
	for (size_t i = 0; i < ARRAY_SIZE(wait_objects); i++)
		wait_objects[i] =
			(struct wait_object){ 1 + i, i % 7, .syscall = "read", .name = "" };
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		running[cpu] = &idle;
	add_image(&kernel, KERNEL_TEXT);
	add_team(FIRST_PID, 0, 0);
	for (int i = 0; i < 2000; i++)
		take_step();
}

int main(int argc, char **argv)
{
	if (argc != 5 || chdir(argv[4]) < 0)
		errx(2, "usage: simulator SEED FLAGS system|pids|cgroup|user DIRECTORY");
	dice.state = strtoull(argv[1], NULL, 0);
	uint32_t flags = strtoul(argv[2], NULL, 0);
	boot();
	subscribe(&readers[0], flags, argv[3], 16 * MIB, "roomy");
	subscribe(&readers[1], flags, argv[3], (pick(2) ? 64 : 8) * KIB, "cramped");
	keeper.sink.deliver = deliver;
	for (int step = 0; step < STEPS; step++) {
		take_step();
		if (step == 100)
			for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
				view_open(&readers[i].view, keeper.now);
		if (pick(20))
			continue;
		CENSUS_TELL(&keeper, PROGRESS);
		readers[1].is_stalled ^= !pick(readers[1].is_stalled ? 150 : 10);
		if (!readers[1].is_stalled)
			read_ring(&readers[1]);
	}
	end_gap(true);
	for (size_t i = 0; i < ARRAY_SIZE(readers); i++)
		finish(&readers[i]);
	print_census();
	return 0;
}

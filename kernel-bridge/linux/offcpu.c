#include "kernel-bridge/linux/offcpu.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/stacks.h"

#define COARSE_SITE 0xffff
#define SLEEPERS_PER_ERRAND 128

// A wait is worth reading at the first age if nothing can stand for it, and at the second anyway.
#define UNMATCHED_AGE_NS (1 * NS_PER_MS)
#define MATCHED_AGE_NS (10 * NS_PER_MS)
// At most a thousand reads a second, after a burst.
#define READ_COST_NS NS_PER_MS
#define READ_BURST_NS (16 * NS_PER_S)

// What the subscribers hold in each slot.
struct stack_slots {
	uint32_t count, clock;
	struct stack_slot {
		uint32_t site;
		uint32_t used_at;
		int length_class;
	} items[PROFILERD_STACK_SLOTS];
};

struct sleeper_errand {
	struct errand errand;
	int32_t tids[SLEEPERS_PER_ERRAND];
	struct stack_record *records[SLEEPERS_PER_ERRAND]; // NULL for one that was not asleep
	size_t count, reported;
};

void offcpu_clear(struct offcpu *offcpu)
{
	free(offcpu->sleepers.items);
	*offcpu = (struct offcpu){ .is_reading = offcpu->is_reading };
}

// Waits in one class differ by less than a factor of 4.
static int length_class(int64_t duration_ns)
{
	return (64 - __builtin_clzll((uint64_t)duration_ns | 1)) / 2;
}

// Returns the slot that is most like a wait, or NULL.
static struct stack_slot *closest_slot(struct stack_slots *slots, uint32_t site, int class)
{
	struct stack_slot *best = NULL;
	int least = INT32_MAX;
	for (uint32_t i = 0; slots && i < slots->count && least; i++) {
		struct stack_slot *slot = &slots->items[i];
		int distance = (slot->site == site ? 0 : 64) + abs(slot->length_class - class);
		if (!((slot->site ^ site) & COARSE_SITE) && distance < least) {
			best = slot;
			least = distance;
		}
	}
	return best;
}

static struct stack_slot *slot_to_fill(struct task *task, int class)
{
	if (!task->slots && !(task->slots = calloc(1, sizeof(*task->slots))))
		return NULL;
	struct stack_slots *slots = task->slots;
	struct stack_slot *slot = closest_slot(slots, task->site, class);
	if (slot && slot->site == task->site && slot->length_class == class)
		return slot;
	slot = &slots->items[0];
	if (slots->count < PROFILERD_STACK_SLOTS)
		slot += slots->count++;
	else
		for (uint32_t i = 1; i < slots->count; i++)
			if (slots->clock - slots->items[i].used_at > slots->clock - slot->used_at)
				slot = &slots->items[i];
	*slot = (struct stack_slot){ .site = task->site, .length_class = class };
	return slot;
}

void offcpu_end_wait(struct task *task, int64_t now, struct bridge_wakeup *wakeup)
{
	wakeup->duration_ns = now - task->blocked_at;
	int class = length_class(wakeup->duration_ns);
	struct stack_slot *slot = task->has_stack ? slot_to_fill(task, class)
						  : closest_slot(task->slots, task->site, class);
	wakeup->inferred = !task->has_stack;
	wakeup->slot = slot ? slot - task->slots->items : PROFILERD_NO_STACK_SLOT;
	if (slot)
		slot->used_at = ++task->slots->clock;
}

bool offcpu_handle_stack(struct capture *capture, const struct stack_record *record)
{
	struct task *task = capture_find_actor(capture, record->header.task);
	if (!task || task->thread.state != B_THREAD_WAITING || !task_is_wanted(task, WANT_OFFCPU))
		return true;
	// A stack that was read from outside can come late.
	if (task->site && (int64_t)record->header.time < task->blocked_at)
		return true;
	struct bridge_stack stack;
	if (!stacks_unwind(capture, task, record, &stack))
		return false;
	task->has_stack = true;
	task->needs_stack = false;
	CENSUS_TELL(&capture->keeper, BLOCKED_STACK, .cpu = task->thread.cpu,
		    .thread = &task->thread, .stack = &stack);
	return true;
}

void offcpu_need_stacks(struct offcpu *offcpu, const struct team *team)
{
	THREAD_FOREACH(team, thread) {
		if (thread->state != B_THREAD_WAITING)
			continue;
		task_of(thread)->needs_stack = true;
		offcpu_list_sleeper(offcpu, task_of(thread));
	}
}

static struct stack_record *read_sleeper(const struct programs *programs, int32_t tid)
{
	union bpf_iter_link_info target = { .task.tid = (uint32_t)tid };
	LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &target,
		    .iter_info_len = sizeof(target));
	AUTO_CLOSE int link =
		bpf_link_create(programs->read_sleeper_fd, 0, BPF_TRACE_ITER, &options);
	AUTO_CLOSE int iterator = link < 0 ? -1 : bpf_iter_create(link);

	struct stack_record *record = &programs->sleeper_stack->record;
	record->header.time = 0;
	char nothing;
	if (iterator < 0 || read(iterator, &nothing, 1) < 0 || !record->header.time)
		return NULL;
	size_t size = sizeof(*record) + (size_t)record->copy.page_count * STACK_PAGE_SIZE;
	struct stack_record *copy = malloc(size);
	return copy ? memcpy(copy, programs->sleeper_stack, size) : NULL;
}

static void read_each_sleeper(struct errand *errand)
{
	struct sleeper_errand *reading = (struct sleeper_errand *)errand;
	for (size_t i = 0; i < reading->count; i++)
		reading->records[i] = read_sleeper(&errand->capture->programs, reading->tids[i]);
}

static bool report_sleepers(struct errand *errand)
{
	struct sleeper_errand *reading = (struct sleeper_errand *)errand;
	struct census_keeper *keeper = &errand->capture->keeper;
	for (; reading->reported < reading->count; reading->reported++) {
		const struct stack_record *record = reading->records[reading->reported];
		if (!record)
			continue;
		if ((int64_t)record->header.time > errand->source.time) {
			errand->source.time = (int64_t)record->header.time;
			return false;
		}
		keeper->now = MAX(keeper->now, errand->source.time);
		if (!offcpu_handle_stack(errand->capture, record))
			return false;
	}
	return true;
}

static void release_sleepers(struct errand *errand)
{
	struct sleeper_errand *reading = (struct sleeper_errand *)errand;
	for (size_t i = 0; i < reading->count; i++)
		free(reading->records[i]);
	errand->capture->offcpu.is_reading = false;
}

static const struct errand_kind sleeper_kind = { sizeof(struct sleeper_errand), read_each_sleeper,
						 report_sleepers, release_sleepers };

static bool lacks_stack(const struct task *task)
{
	return task->thread.state == B_THREAD_WAITING && task_is_wanted(task, WANT_OFFCPU) &&
	       (!task->has_stack || task->needs_stack);
}

static bool is_due(struct offcpu *offcpu, struct task *task, int64_t now)
{
	if (task->needs_stack)
		return true;
	int64_t age = now - task->blocked_at;
	if (offcpu->credit > now + READ_BURST_NS || age < UNMATCHED_AGE_NS)
		return false;
	const struct stack_slot *slot = closest_slot(task->slots, task->site, length_class(age));
	if (age < MATCHED_AGE_NS && slot && slot->site == task->site)
		return false;
	offcpu->credit = MAX(offcpu->credit, now) + READ_COST_NS;
	return true;
}

// Takes those that are due off the list, and with them those that need nothing any more.
static size_t pick_sleepers(struct capture *capture, int32_t tids_ret[SLEEPERS_PER_ERRAND])
{
	struct offcpu *offcpu = &capture->offcpu;
	size_t picked = 0, kept = 0;
	for (size_t i = 0; i < offcpu->sleepers.count; i++) {
		uint32_t key = offcpu->sleepers.items[i];
		struct task *task =
			picked < SLEEPERS_PER_ERRAND ? capture_find_task(capture, key) : NULL;
		if (picked == SLEEPERS_PER_ERRAND ||
		    (task && lacks_stack(task) && !is_due(offcpu, task, capture->keeper.now))) {
			offcpu->sleepers.items[kept++] = key;
		} else if (task) {
			if (lacks_stack(task))
				tids_ret[picked++] = task->thread.id;
			task->is_listed_as_sleeper = task->needs_stack = false;
		}
	}
	offcpu->sleepers.count = kept;
	return picked;
}

void offcpu_read_sleepers(struct capture *capture)
{
	int32_t tids[SLEEPERS_PER_ERRAND];
	size_t count = capture->offcpu.is_reading ? 0 : pick_sleepers(capture, tids);
	struct sleeper_errand *reading =
		count ? errand_create(&capture->errands, &sleeper_kind) : NULL;
	if (!reading)
		return;
	memcpy(reading->tids, tids, count * sizeof(*tids));
	reading->count = count;
	capture->offcpu.is_reading = true;
	errand_start(&reading->errand, clock_now_ns());
}

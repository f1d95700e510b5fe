#include "kernel-bridge/linux/losses.h"

#include <string.h>

#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/images.h"

// Under overload, a scan after every loss would only add to it.
#define REPAIR_SPACING_NS (200 * NS_PER_MS)

static const uint32_t flags_of_kind[LOSS_KINDS + 1] = {
	[LOSS_TASKS] = B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS,
	[LOSS_SCHED] = B_SYSTEM_PROFILER_SCHEDULING_EVENTS | PROFILERD_OFFCPU_EVENTS,
	[LOSS_IO] = B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS,
	[LOSS_SAMPLES] = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
	[LOSS_IMAGES] = B_SYSTEM_PROFILER_IMAGE_EVENTS,
};

static void add(struct losses *losses, int kind, uint64_t count, int64_t start_time)
{
	struct pending_loss *pending = &losses->pending[kind];
	pending->start_time = pending->count ? MIN(pending->start_time, start_time) : start_time;
	pending->count += count;
}

void losses_add(struct losses *losses, int kind, int64_t time)
{
	add(losses, kind, 1, time);
}

void losses_add_from_kernel(struct losses *losses, int kind, uint64_t count, int64_t start_time)
{
	add(losses, kind, count, start_time);
	losses->lost_in_kernel |= 1U << kind;
}

void losses_repair_later(struct losses *losses, int kind)
{
	losses->to_repair |= 1U << kind;
}

static enum merge_step tell_losses(struct merge_source *source)
{
	struct losses *losses = CONTAINER_OF(source, struct losses, source);
	struct capture *capture = losses->capture;
	capture->keeper.now = MAX(capture->keeper.now, source->time);
	for (int kind = 0; kind <= LOSS_KINDS; kind++) {
		struct pending_loss pending = losses->pending[kind];
		if (!pending.count)
			continue;
		losses->pending[kind].count = 0;
		capture->bridge.counters.lost += pending.count;
		struct bridge_loss loss = { flags_of_kind[kind], pending.count,
					    MIN(pending.start_time, capture->keeper.now) };
		CENSUS_TELL(&capture->keeper, LOST, .loss = &loss);
	}
	if (losses->lost_in_kernel & 1U << LOSS_SCHED)
		losses->last_sched_loss = capture->keeper.now;
	if (losses->lost_in_kernel & 1U << LOSS_IO)
		block_io_give_up(capture);
	losses->to_repair |= losses->lost_in_kernel;
	losses->lost_in_kernel = 0;
	source->time = MERGE_NEVER;
	return MERGE_NEXT;
}

static void read_counter(struct losses *losses, const struct programs *programs, int kind,
			 int64_t now)
{
	uint64_t total = 0;
	for (uint32_t cpu = 0; cpu < programs->cpu_count; cpu++)
		total += __atomic_load_n(&programs->cpu_states[cpu].losses[kind].count,
					 __ATOMIC_RELAXED);
	if (LIKELY(total == losses->counted[kind]))
		return;
	int64_t start_time = now;
	for (uint32_t cpu = 0; cpu < programs->cpu_count; cpu++) {
		__u64 *first_time = &programs->cpu_states[cpu].losses[kind].first_time;
		int64_t time = (int64_t)__atomic_exchange_n(first_time, 0, __ATOMIC_RELAXED);
		start_time = time ? MIN(start_time, time) : start_time;
	}
	losses_add_from_kernel(losses, kind, total - losses->counted[kind], start_time);
	losses->counted[kind] = total;
}

static void read_misses(struct losses *losses, const struct programs *programs, int64_t now)
{
	uint64_t totals[LOSS_KINDS];
	programs_count_misses(programs, totals);
	for (int kind = 0; kind < LOSS_KINDS; kind++)
		if (totals[kind] > losses->missed[kind])
			losses_add_from_kernel(losses, kind, totals[kind] - losses->missed[kind],
					       losses->misses_read_at);
	memcpy(losses->missed, totals, sizeof(totals));
	losses->misses_read_at = now;
}

void losses_open_round(struct capture *capture, bool thoroughly)
{
	struct losses *losses = &capture->losses;
	// Those that wait to be told keep their time, which is before any that are counted now.
	if (losses->source.time != MERGE_NEVER)
		return;
	int64_t now = clock_now_ns();
	for (int kind = 0; kind < LOSS_KINDS; kind++)
		read_counter(losses, &capture->programs, kind, now);
	if (thoroughly)
		read_misses(losses, &capture->programs, now);
	for (int kind = 0; kind <= LOSS_KINDS; kind++)
		if (losses->pending[kind].count)
			losses->source.time = clock_now_ns();
}

int losses_start(struct capture *capture)
{
	struct losses *losses = &capture->losses;
	losses->source.time = MERGE_NEVER;
	losses_open_round(capture, true);
	// What an earlier capture lost is nobody's concern.
	memset(losses->pending, 0, sizeof(losses->pending));
	losses->to_repair = losses->lost_in_kernel = 0;
	losses->source = (struct merge_source){ MERGE_NEVER, tell_losses };
	losses->capture = capture;
	return merge_add(&capture->merge, &losses->source);
}

void losses_repair(struct capture *capture)
{
	struct losses *losses = &capture->losses;
	if (!losses->to_repair || capture->keeper.now < losses->repaired_at + REPAIR_SPACING_NS)
		return;
	if (losses->to_repair & 1U << LOSS_TASKS)
		scans_request(&capture->scans, SCAN_EVERY_TASK);
	if (losses->to_repair & 1U << LOSS_SCHED)
		scans_request(&capture->scans, SCAN_WANTED_TASKS);
	if (losses->to_repair & 1U << LOSS_IMAGES)
		TEAM_FOREACH(&capture->keeper.census, team)
			images_reread(capture, process_of(team));
	losses->to_repair = 0;
	losses->repaired_at = capture->keeper.now;
}

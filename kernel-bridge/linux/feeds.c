#include "kernel-bridge/linux/feeds.h"

#include <linux/bpf.h>
#include <stdlib.h>

#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/scheduling.h"
#include "kernel-bridge/linux/stacks.h"

#define FEEDS_PER_CPU (1 + RING_KINDS)
// The kernel reads the tail for every record, so each store of it costs the workload a cache miss.
#define SLOTS_PER_RELEASE 4096
#define SLOTS_TO_PREFETCH 16

static struct cpu_state *cpu_state_of(const struct feed *feed)
{
	return &feed->capture->programs.cpu_states[feed->cpu];
}

// Release pairs with the kernel's read of the tail: we have finished with what it may overwrite.
static void release(const struct feed *feed)
{
	if (feed->ring)
		__atomic_store_n(feed->ring->consumed, feed->tail, __ATOMIC_RELEASE);
	else
		__atomic_store_n(&cpu_state_of(feed)->sched_tail, feed->tail, __ATOMIC_RELEASE);
}

// Acquire pairs with the kernel's release of the head: the records before it are then visible.
static uint64_t read_head(const struct feed *feed)
{
	return feed->ring ? __atomic_load_n(feed->ring->produced, __ATOMIC_ACQUIRE)
			  : __atomic_load_n(&cpu_state_of(feed)->sched_head, __ATOMIC_ACQUIRE);
}

static void peek_slot(struct feed *feed)
{
	feed->source.time = feed->tail == feed->head
				    ? MERGE_NEVER
				    : (int64_t)feed->slots[feed->tail & feed->slot_mask].time;
}

static enum merge_step take_slot(struct merge_source *source)
{
	struct feed *feed = CONTAINER_OF(source, struct feed, source);
	__builtin_prefetch(&feed->slots[(feed->tail + SLOTS_TO_PREFETCH) & feed->slot_mask]);
	scheduling_handle(feed->capture, feed->cpu, &feed->slots[feed->tail & feed->slot_mask]);
	if (++feed->tail % SLOTS_PER_RELEASE == 0)
		release(feed);
	peek_slot(feed);
	return MERGE_NEXT;
}

static const uint8_t *next_bytes(const struct feed *feed)
{
	return feed->ring->data + (feed->tail & (feed->ring->size - 1));
}

// Acquire pairs with the kernel's exchange that clears the busy bit: the record is then whole.
static uint32_t next_length(const struct feed *feed)
{
	return __atomic_load_n((const uint32_t *)(const void *)next_bytes(feed), __ATOMIC_ACQUIRE);
}

static const struct record *next_record(const struct feed *feed)
{
	return (const void *)(next_bytes(feed) + BPF_RINGBUF_HDR_SZ);
}

static void skip_record(struct feed *feed)
{
	feed->tail +=
		BPF_RINGBUF_HDR_SZ + ALIGN_UP(next_length(feed) & ~BPF_RINGBUF_DISCARD_BIT, 8);
}

// A record that is still being written could have any time, so it comes first.
static void peek_record(struct feed *feed)
{
	for (; feed->tail != feed->head; skip_record(feed)) {
		uint32_t length = next_length(feed);
		if (length & BPF_RINGBUF_BUSY_BIT) {
			feed->source.time = MERGE_AT_ONCE;
			return;
		}
		if (!(length & BPF_RINGBUF_DISCARD_BIT)) {
			feed->source.time = (int64_t)next_record(feed)->time;
			return;
		}
	}
	feed->source.time = MERGE_NEVER;
}

// Returns false if the record started an errand, and must be handled again after that.
static bool handle_record(struct capture *capture, uint32_t cpu, const struct record *record)
{
	switch ((enum record_type)record->type) {
	case RECORD_SAMPLE:
		return stacks_handle_sample(capture, cpu, (const struct stack_record *)record);
	case RECORD_BLOCKED_STACK:
		return offcpu_handle_stack(capture, (const struct stack_record *)record);
	case RECORD_RUNNING:
		scheduling_find_running(capture, cpu, record->task);
		return true;
	case RECORD_FILE:
		waits_name_file(&capture->waits, (const struct file_record *)record);
		return true;
	case RECORD_IO_SUBMIT:
	case RECORD_IO_ISSUE:
	case RECORD_IO_REQUEUE:
	case RECORD_IO_COMPLETE:
		block_io_handle(capture, cpu, (const struct io_record *)record);
		return true;
	default:
		return tasks_handle(capture, (const struct task_record *)record);
	}
}

static enum merge_step take_record(struct merge_source *source)
{
	struct feed *feed = CONTAINER_OF(source, struct feed, source);
	if (source->time == MERGE_AT_ONCE) {
		peek_record(feed);
		return source->time == MERGE_AT_ONCE ? MERGE_WAIT : MERGE_NEXT;
	}
	census_advance(&feed->capture->keeper, source->time);
	if (handle_record(feed->capture, feed->cpu, next_record(feed))) {
		skip_record(feed);
		release(feed);
		peek_record(feed);
	}
	return MERGE_NEXT;
}

int feeds_init(struct capture *capture)
{
	const struct programs *programs = &capture->programs;
	struct feeds *feeds = &capture->feeds;
	feeds->items = calloc((size_t)programs->cpu_count * FEEDS_PER_CPU, sizeof(*feeds->items));
	if (!feeds->items)
		return -ENOMEM;
	for (size_t cpu = 0; cpu < programs->cpu_count; cpu++) {
		feeds->items[feeds->count++] = (struct feed){
			.source.take = take_slot,
			.capture = capture,
			.cpu = cpu,
			.slots = programs->sched_rings + cpu * programs->sched_ring_slots,
			.slot_mask = programs->sched_ring_slots - 1,
		};
		for (size_t kind = 0; kind < RING_KINDS; kind++)
			feeds->items[feeds->count++] = (struct feed){
				.source.take = take_record,
				.capture = capture,
				.cpu = cpu,
				.ring = &programs->rings[cpu * RING_KINDS + kind],
			};
	}
	return 0;
}

void feeds_deinit(struct feeds *feeds)
{
	free(feeds->items);
}

int feeds_start(struct capture *capture)
{
	for (size_t i = 0; i < capture->feeds.count; i++) {
		struct feed *feed = &capture->feeds.items[i];
		feed->head = feed->tail = read_head(feed);
		if (merge_add(&capture->merge, &feed->source) < 0)
			return -ENOMEM;
	}
	feeds_close_round(capture, true);
	return 0;
}

bool feeds_open_round(struct capture *capture)
{
	bool is_nearly_full = false;
	for (size_t i = 0; i < capture->feeds.count; i++) {
		struct feed *feed = &capture->feeds.items[i];
		feed->head = read_head(feed);
		if (feed->ring)
			peek_record(feed);
		else
			peek_slot(feed);
		// Block IO is shed from half of its ring on.
		uint64_t size = feed->ring ? feed->ring->size : feed->slot_mask + 1;
		uint64_t eighths = i % FEEDS_PER_CPU == 1 + RING_EVENTS ? 3 : 6;
		is_nearly_full |= feed->head - feed->tail > size / 8 * eighths;
	}
	return is_nearly_full;
}

void feeds_close_round(struct capture *capture, bool listen)
{
	const struct programs *programs = &capture->programs;
	for (size_t i = 0; i < capture->feeds.count; i++)
		release(&capture->feeds.items[i]);
	*programs->doorbell.consumed = *(const volatile uint64_t *)programs->doorbell.produced;
	for (uint32_t cpu = 0; listen && cpu < programs->cpu_count; cpu++)
		if (programs->cpu_states[cpu].rang_doorbell)
			__atomic_store_n(&programs->cpu_states[cpu].rang_doorbell, 0,
					 __ATOMIC_RELEASE);
}

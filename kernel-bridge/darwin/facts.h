// What the parser makes of records: one fact for each thing that happened, in time order. Facts
// wait in a queue for a moment, so that later records can complete them.
#pragma once

#include <stdlib.h>

#include "kernel-bridge/darwin/findings.h"
#include "protocol/profilerd_records.h"

// Where a thread is in user mode. kperf reads that only when the thread returns there, and all
// samples and waits since it entered the kernel share the result.
struct kd_user_stack {
	uint32_t holders;
	uint32_t count;
	bool has_arrived;
	enum profilerd_stack_end end;
	uint64_t link; // the leaf's return address, if the leaf has no frame
	uint64_t *frames;
};

struct kd_stack {
	struct kd_user_stack *user; // NULL if none was asked for
	bool in_system_call;
	uint32_t kernel_count;
	uint64_t kernel_frames[];
};

// These accept NULL.
void kd_user_stack_release(struct kd_user_stack *stack);
void kd_stack_destroy(struct kd_stack *stack);

// A fact is about the thread `tid`. The comments name its other members.
enum kd_fact_kind {
	KD_FACT_SWITCH, // `left`: it leaves `cpu`
	KD_FACT_WAKEUP, // `woken`; `stack` is that of the wait, or NULL
	KD_FACT_RUNNING, // it was on `cpu` already
	KD_FACT_SAMPLE, // `stack`
	KD_FACT_USER_STACK_ARRIVED,
	KD_FACT_VALUES, // `id` and `args` of one of kperf's records
	KD_FACT_DISK, // the same

	KD_FACT_NEW_THREAD, // `created`; `data` is the process's name, or NULL
	KD_FACT_OWNER, // `args[0]` is said to be its pid
	KD_FACT_EXEC, // `data` is a struct kd_process; `args[0]` tells whether it has the user
	KD_FACT_THREAD_NAME, // `name`
	KD_FACT_EXIT_STATUS, // `args`
	KD_FACT_THREAD_GONE,
	KD_FACT_IMAGE, // `id`; `data` is a struct kd_region

	// These are about no thread.
	KD_FACT_LOST,
	KD_FACT_FINDING, // `id` is the type of `data`
	KD_FACT_SYNCED, // `args[0]` is the ticket
};

struct kd_fact {
	int64_t time;
	uint64_t tid;
	uint8_t kind;
	uint8_t cpu;
	uint32_t id;
	union { // The fact owns it.
		struct kd_stack *stack;
		void *data;
	};
	union {
		uint64_t args[4];
		char name[KD_NAME_SIZE];
		struct {
			uint64_t next_tid;
			uint64_t event, futex; // what it waits for, or 0
			uint16_t call; // see calls.h
			uint8_t state, priority, next_priority;
		} left;
		struct {
			uint64_t waker; // 0 for an interrupt
			uint8_t priority;
		} woken;
		struct {
			uint64_t creator;
			int32_t pid;
		} created;
	};
};

// A zeroed queue is empty. Each fact has a number, counted from 1.
struct kd_facts {
	struct kd_fact *items;
	size_t capacity; // 0 or a power of two
	uint64_t taken, added;
};

void kd_facts_clear(struct kd_facts *facts); // Frees all, and leaves it usable.
bool kd_facts_grow(struct kd_facts *facts);

static inline size_t kd_facts_count(const struct kd_facts *facts)
{
	return facts->added - facts->taken;
}

// Returns a zeroed fact with the number `added`, or NULL when out of memory.
static inline struct kd_fact *kd_facts_add(struct kd_facts *facts)
{
	if (UNLIKELY(kd_facts_count(facts) == facts->capacity) && !kd_facts_grow(facts))
		return NULL;
	struct kd_fact *fact = &facts->items[++facts->added & (facts->capacity - 1)];
	*fact = (struct kd_fact){ 0 };
	return fact;
}

// Returns NULL unless the fact is still waiting.
static inline struct kd_fact *kd_facts_find(const struct kd_facts *facts, uint64_t number)
{
	return number > facts->taken && number <= facts->added
		       ? &facts->items[number & (facts->capacity - 1)]
		       : NULL;
}

static inline struct kd_fact *kd_facts_oldest(const struct kd_facts *facts)
{
	return kd_facts_find(facts, facts->taken + 1);
}

static inline void kd_facts_drop_oldest(struct kd_facts *facts)
{
	struct kd_fact *fact = &facts->items[++facts->taken & (facts->capacity - 1)];
	if (!fact->data)
		return;
	if (fact->kind == KD_FACT_WAKEUP || fact->kind == KD_FACT_SAMPLE)
		kd_stack_destroy(fact->stack);
	else
		free(fact->data);
}

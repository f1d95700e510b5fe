// Guesses the next switch or wake-up from the earlier ones of its block. Encoder and decoder make
// the same guesses, so only what was guessed wrong is stored. These rules are part of the format.
#pragma once

#include "client/model/event.h"

// Ids share slots beyond these, which costs only wrong guesses.
#define PREDICTED_THREADS 1024
#define PREDICTED_CPUS 256

enum move_type {
	MOVE_NONE, // another kind of event
	MOVE_WAKEUP,
	MOVE_BLOCK, // a switch whose previous thread is not left runnable
	MOVE_PREEMPTION,
};

// A switch or a wake-up, in one form.
struct move {
	enum move_type type;
	uint32_t cpu;
	uint32_t thread; // takes the CPU, or is woken
	uint32_t partner; // leaves the CPU, or wakes
	uint64_t detail; // a wait object or stack, and above it the small fields
};

struct thread_habits {
	uint64_t details[3]; // of its latest move of each type
	uint32_t successor; // took the CPU from it
	uint32_t woke;
	uint32_t woken_next; // by the same waker
	uint8_t queue_slot;
};

struct cpu_habits {
	uint32_t running;
	uint32_t woken;
};

// Zeroed at the start of each block.
struct prediction {
	uint32_t cpu, other_cpu, type_index; // of the latest moves
	uint32_t queue[256]; // a ring of the threads that became runnable last
	uint8_t queue_end;
	struct cpu_habits cpus[PREDICTED_CPUS];
	struct thread_habits threads[PREDICTED_THREADS];
};

static inline struct cpu_habits *habits_of_cpu(struct prediction *prediction, uint32_t cpu)
{
	return &prediction->cpus[cpu % PREDICTED_CPUS];
}

static inline struct thread_habits *habits_of(struct prediction *prediction, uint32_t thread)
{
	return &prediction->threads[thread % PREDICTED_THREADS];
}

// Both guess a move's thread from its type, CPU and partner.
static inline uint32_t first_guess(struct prediction *prediction, const struct move *move)
{
	if (move->type == MOVE_WAKEUP)
		return habits_of(prediction, habits_of(prediction, move->partner)->woke)
			->woken_next;
	return habits_of_cpu(prediction, move->cpu)->woken;
}

static inline uint32_t second_guess(struct prediction *prediction, const struct move *move)
{
	return habits_of(prediction, move->partner)->successor;
}

// Failing those, a woken thread is often close in number to the last that its waker woke, and one
// that takes a CPU became runnable not long ago. A byte says how close; it can be wrong.
static inline uint8_t nearness_of(struct prediction *prediction, const struct move *move)
{
	if (move->type == MOVE_WAKEUP)
		return (uint8_t)(move->thread - habits_of(prediction, move->partner)->woke);
	return prediction->queue_end - habits_of(prediction, move->thread)->queue_slot;
}

static inline uint32_t near_thread(struct prediction *prediction, const struct move *move,
				   uint8_t nearness)
{
	if (move->type == MOVE_WAKEUP)
		return habits_of(prediction, move->partner)->woke + (uint32_t)(int8_t)nearness;
	return prediction->queue[(uint8_t)(prediction->queue_end - nearness)];
}

static inline uint64_t *guess_detail(struct prediction *prediction, const struct move *move)
{
	uint32_t owner = move->type == MOVE_WAKEUP ? move->thread : move->partner;
	return &habits_of(prediction, owner)->details[move->type - MOVE_WAKEUP];
}

static inline void learn_runnable(struct prediction *prediction, uint32_t thread)
{
	habits_of(prediction, thread)->queue_slot = prediction->queue_end;
	prediction->queue[prediction->queue_end++] = thread;
}

static inline void learn_move(struct prediction *prediction, const struct move *move)
{
	struct thread_habits *partner = habits_of(prediction, move->partner);
	struct cpu_habits *cpu = habits_of_cpu(prediction, move->cpu);
	prediction->type_index = move->type - MOVE_WAKEUP;
	if (move->type == MOVE_WAKEUP) {
		habits_of(prediction, partner->woke)->woken_next = move->thread;
		partner->woke = cpu->woken = move->thread;
		learn_runnable(prediction, move->thread);
	} else {
		partner->successor = cpu->running = move->thread;
		if (move->type == MOVE_PREEMPTION)
			learn_runnable(prediction, move->partner);
	}
	if (move->cpu != prediction->cpu) {
		prediction->other_cpu = prediction->cpu;
		prediction->cpu = move->cpu;
	}
}

static inline struct move move_of(const struct event *event)
{
	if (event->kind == EVENT_WAKEUP) {
		uint64_t small = event->wakeup.by_interrupt | event->wakeup.stack_inferred << 1 |
				 event->wakeup.priority << 2;
		return (struct move){ MOVE_WAKEUP, event->cpu, event->thread, event->wakeup.waker,
				      small << 32 | event->wakeup.stack };
	}
	uint64_t small =
		(event->state & 7) | event->switched.supplied << 3 | event->switched.priority << 4;
	return (struct move){ event->state == B_THREAD_READY ? MOVE_PREEMPTION : MOVE_BLOCK,
			      event->cpu, event->thread, event->switched.previous,
			      small << 32 | event->switched.wait_object };
}

static inline void move_to_event(const struct move *move, int64_t time, struct event *event)
{
	uint32_t id = (uint32_t)move->detail, small = (uint32_t)(move->detail >> 32);
	if (move->type == MOVE_WAKEUP)
		*event = (struct event){ time, move->thread, (uint16_t)move->cpu, EVENT_WAKEUP,
					 .wakeup = { move->partner, id, (uint8_t)(small >> 2),
						     small & 1, small & 2 } };
	else
		*event = (struct event){
			time,
			move->thread,
			(uint16_t)move->cpu,
			EVENT_SWITCH,
			small & 7,
			.switched = { move->partner, id, (uint8_t)(small >> 4), small & 8 }
		};
}

// Guesses the next switch or wake-up from the earlier ones of its block. Encoder and decoder make
// the same guesses, so only what was guessed wrong is stored. These rules are part of the format.
#pragma once

#include "client/model/event.h"

// Ids share slots beyond these, which costs only wrong guesses.
#define PREDICTED_THREADS 2048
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
};

struct cpu_habits {
	uint32_t running;
	uint32_t woken;
};

// Zeroed at the start of each block.
struct prediction {
	uint32_t cpu, other_cpu;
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

// Guess 1, 2 or 3 at a move's thread, given its type, CPU and partner.
static inline uint32_t guess_thread(struct prediction *prediction, const struct move *move,
				    unsigned guess)
{
	const struct thread_habits *partner = habits_of(prediction, move->partner);
	if (move->type == MOVE_WAKEUP) {
		if (guess == 1)
			return habits_of(prediction, partner->woke)->woken_next;
		return guess == 2 ? partner->woke + 1 : partner->successor;
	}
	if (guess == 1)
		return habits_of_cpu(prediction, move->cpu)->woken;
	return guess == 2 ? partner->successor : partner->woken_next;
}

static inline uint64_t *guess_detail(struct prediction *prediction, const struct move *move)
{
	uint32_t owner = move->type == MOVE_WAKEUP ? move->thread : move->partner;
	return &habits_of(prediction, owner)->details[move->type - MOVE_WAKEUP];
}

static inline void learn_move(struct prediction *prediction, const struct move *move)
{
	struct thread_habits *partner = habits_of(prediction, move->partner);
	struct cpu_habits *cpu = habits_of_cpu(prediction, move->cpu);
	if (move->type == MOVE_WAKEUP) {
		habits_of(prediction, partner->woke)->woken_next = move->thread;
		partner->woke = cpu->woken = move->thread;
	} else {
		partner->successor = cpu->running = move->thread;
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

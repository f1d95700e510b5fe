// Spends CPU time, in amounts that a test can count on finding samples for.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#ifndef SPIN_MS
#define SPIN_MS 100
#endif

// A host can halt a virtual CPU without telling its kernel. The thread's clock counts that time,
// but it yields only one sample. So no step between two readings counts for more than this.
#define LONGEST_STEP_NS 2000000

struct cpu_meter {
	int64_t reading, used_ns;
};

static inline __attribute__((always_inline)) bool has_used(struct cpu_meter *meter, int64_t ns)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	int64_t reading = (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
	int64_t step = meter->reading ? reading - meter->reading : 0;
	meter->used_ns += step < LONGEST_STEP_NS ? step : LONGEST_STEP_NS;
	meter->reading = reading;
	return meter->used_ns >= ns;
}

// Repeats the statement that follows until the thread has used this much more CPU time.
#define FOR_CPU_MS(milliseconds) \
	for (struct cpu_meter meter_ = { 0 }; !has_used(&meter_, (milliseconds)*1000000LL);)

// A macro, so that it adds no inlined frame.
#define SPIN_FOR_MS(milliseconds)           \
	FOR_CPU_MS(milliseconds)            \
	for (int i_ = 0; i_ < 200000; i_++) \
	__asm__ volatile("")

#define SPIN() SPIN_FOR_MS(SPIN_MS)

// What the workloads of the stack tests share.
#pragma once

#include <stdint.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#ifndef SPIN_MS
#define SPIN_MS 100
#endif

static inline __attribute__((always_inline)) int64_t cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Repeats the statement that follows until the thread has used this much more CPU time.
#define FOR_CPU_MS(milliseconds) for (int64_t end_ = cpu_ms() + (milliseconds); cpu_ms() < end_;)

// A macro, so that it adds no inlined frame.
#define SPIN()                              \
	FOR_CPU_MS(SPIN_MS)                 \
	for (int i_ = 0; i_ < 500000; i_++) \
	__asm__ volatile("")

// interruptions FRAMES MILLISECONDS [HZ]: watches the clock under a stack of about that many
// frames, and prints how often it lost the CPU for a moment, and the median loss in nanoseconds.
// With HZ it sets off a sampling timer of its own that records nothing.
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define FRAMES_OF_THE_C_LIBRARY 7
#define GAP_MIN_NS 700
#define GAP_MAX_NS 200000

static int64_t length_ns;
static unsigned counts[GAP_MAX_NS];

static void watch_clock(void)
{
	long total = 0;
	for (int64_t last = clock_now_ns(), end = last + length_ns, now; last < end; last = now) {
		now = clock_now_ns();
		if (now - last >= GAP_MIN_NS && now - last < GAP_MAX_NS) {
			counts[now - last]++;
			total++;
		}
	}
	int median = 0;
	for (long seen = 0; seen < total / 2; median++)
		seen += counts[median];
	printf("%ld %d\n", total, median);
}

#define LEVEL(name, next)                                  \
	__attribute__((noinline)) void next(long left);    \
	__attribute__((noinline)) void name(long left)     \
	{                                                  \
		volatile char locals[160];                 \
		locals[0] = 0;                             \
		left > 1 ? next(left - 1) : watch_clock(); \
		locals[1] = locals[0];                     \
	}
#define FOUR_LEVELS(name, next) \
	LEVEL(name##0, name##1) \
	LEVEL(name##1, name##2) LEVEL(name##2, name##3) LEVEL(name##3, next##0)

FOUR_LEVELS(a, b)
FOUR_LEVELS(b, c)
FOUR_LEVELS(c, d)
FOUR_LEVELS(d, e)
FOUR_LEVELS(e, a)

int main(int argc, char **argv)
{
	length_ns = atol(argv[2]) * NS_PER_MS;
	struct perf_event_attr timer = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(timer),
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = argc > 3 ? NS_PER_S / atol(argv[3]) : 0 };
	if (argc > 3 && syscall(SYS_perf_event_open, &timer, 0, -1, -1, 0) < 0)
		err(1, "perf_event_open");
	a0(atol(argv[1]) - FRAMES_OF_THE_C_LIBRARY);
	return 0;
}

// Spends three quarters of its CPU time in larger() and a quarter in smaller(), in turns of uneven
// length. `split MILLISECONDS` prints the nanoseconds that each took.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

static inline __attribute__((always_inline)) int64_t burn(int64_t duration_ns)
{
	int64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), now = start;
	for (; now < start + duration_ns; now = clock_read_ns(CLOCK_THREAD_CPUTIME_ID))
		for (int i = 0; i < 50000; i++)
			__asm__ volatile("");
	return now - start;
}

__attribute__((noinline)) int64_t larger(int64_t unit_ns)
{
	return burn(3 * unit_ns);
}

__attribute__((noinline)) int64_t smaller(int64_t unit_ns)
{
	return burn(unit_ns);
}

int main(int argc, char **argv)
{
	long long in_larger = 0, in_smaller = 0;
	for (int turn = 0; argc == 2 && in_larger + in_smaller < atol(argv[1]) * NS_PER_MS;
	     turn++) {
		int64_t unit_ns = (2000 + turn * 377 % 3000) * NS_PER_US;
		in_larger += larger(unit_ns);
		in_smaller += smaller(unit_ns);
	}
	printf("%lld %lld\n", in_larger, in_smaller);
	return 0;
}

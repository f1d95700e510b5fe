// Spends three quarters of its CPU time in larger() and a quarter in smaller(), in turns of uneven
// length. `split MILLISECONDS` prints the nanoseconds that each took.
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "tests/workloads/spin.h"

static inline __attribute__((always_inline)) int64_t burn(int64_t duration_ns)
{
	struct cpu_meter meter = { 0 };
	while (!has_used(&meter, duration_ns))
		for (int i = 0; i < 50000; i++)
			__asm__ volatile("");
	return meter.used_ns;
}

NOINLINE int64_t larger(int64_t unit_ns)
{
	return burn(3 * unit_ns);
}

NOINLINE int64_t smaller(int64_t unit_ns)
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

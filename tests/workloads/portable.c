// portable: a workload for any system. It prints the CPU time of its spinning, in nanoseconds.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define NAPS 10

NOINLINE long long spin(void)
{
	struct cpu_meter meter = { 0 };
	while (!has_used(&meter, 300000000))
		for (volatile int i = 0; i < 100000; i++)
			continue;
	return meter.used_ns;
}

NOINLINE void *nap(void *unused)
{
	for (int i = 0; i < NAPS; i++)
		usleep(20000);
	return NULL;
}

int main(void)
{
	pthread_t napper;
	pthread_create(&napper, NULL, nap, NULL);
	printf("%lld\n", spin());
	pthread_join(napper, NULL);
	return 7;
}

// portable: a workload for any system. It prints the CPU time of its spinning, in nanoseconds.
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define NAPS 10

static long long cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

__attribute__((noinline)) long long spin(void)
{
	long long start = cpu_ns();
	while (cpu_ns() - start < 300000000)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	return cpu_ns() - start;
}

__attribute__((noinline)) void *nap(void *unused)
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

// steady SECONDS: makes 10,000 context switches a second, if it is pinned to an idle CPU. Each
// millisecond it wakes, has four exchanges with a second thread, and sleeps again.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

static int there[2], back[2];

static void *echo(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
		continue;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	if (argc != 2 || pipe(there) < 0 || pipe(back) < 0 ||
	    pthread_create(&thread, NULL, echo, NULL) != 0)
		return 1;
	int64_t start = clock_now_ns(), end = start + atol(argv[1]) * NS_PER_S;
	for (int64_t time = start; time < end; time += NS_PER_MS) {
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ time / NS_PER_S, time % NS_PER_S }, NULL);
		char byte = 0;
		for (int i = 0; i < 4; i++)
			if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
				return 1;
	}
	return 0;
}

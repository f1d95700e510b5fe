// exec_chain COUNT: executes itself COUNT times, each time from a thread that is not the leader.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *execute(void *arguments)
{
	execv("/proc/self/exe", arguments);
	abort();
}

int main(int argc, char **argv)
{
	char rest[32];
	snprintf(rest, sizeof(rest), "%ld", atol(argv[1]) - 1);
	if (atol(argv[1]) == 0)
		return 0;
	argv[1] = rest;
	pthread_t thread;
	pthread_create(&thread, NULL, execute, argv);
	pause();
}

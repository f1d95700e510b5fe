// Waits for a semaphore that is a global, for one inside a global, and for one on the heap.
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>

static sem_t lone;
static struct {
	char padding[0x10000]; // which lies beyond the pages that have a file
	sem_t inner;
} pool;

static void wait_for(sem_t *semaphore)
{
	struct timespec end;
	clock_gettime(CLOCK_MONOTONIC, &end);
	end.tv_nsec += 100000000;
	end.tv_sec += end.tv_nsec / 1000000000;
	end.tv_nsec %= 1000000000;
	sem_init(semaphore, 0, 0);
	sem_clockwait(semaphore, CLOCK_MONOTONIC, &end);
}

int main(void)
{
	wait_for(&lone);
	wait_for(&pool.inner);
	wait_for(malloc(sizeof(sem_t)));
	return 0;
}

// Six workers share a cache with a refresher, which sleeps while it holds the lock. A bystander
// computes all along. `cached MILLISECONDS`
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define WORKERS 6

pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool stopping;

NOINLINE void compute(int turns)
{
	for (int i = 0; i < turns; i++)
		__asm__ volatile("");
}

NOINLINE void cache_get(void)
{
	pthread_mutex_lock(&cache_lock);
	compute(20000);
	pthread_mutex_unlock(&cache_lock);
}

NOINLINE void handle_request(void)
{
	cache_get();
	compute(200000);
	usleep(2000);
}

NOINLINE void *worker(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	while (!stopping)
		handle_request();
	return NULL;
}

NOINLINE void fetch_with_backoff(void)
{
	usleep(20000);
}

NOINLINE void reload_entries(void)
{
	pthread_mutex_lock(&cache_lock);
	fetch_with_backoff();
	pthread_mutex_unlock(&cache_lock);
}

NOINLINE void *refresher(void *unused)
{
	prctl(PR_SET_NAME, "refresher");
	while (!stopping) {
		reload_entries();
		usleep(30000);
	}
	return NULL;
}

NOINLINE void *bystander(void *unused)
{
	prctl(PR_SET_NAME, "bystander");
	while (!stopping)
		compute(100000);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[WORKERS + 2];
	for (int i = 0; i < WORKERS + 2; i++)
		pthread_create(&threads[i], NULL,
			       i == 0	? refresher
			       : i == 1 ? bystander
					: worker,
			       NULL);
	usleep(1000 * (argc > 1 ? atoi(argv[1]) : 1000));
	stopping = 1;
	for (int i = 0; i < WORKERS + 2; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

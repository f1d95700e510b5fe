// A small server in one process: workers share a cache with a refresher that sleeps while it holds
// the lock, a journal syncs to disk, and halfway a compactor begins to compete for the CPUs.
// `shop MILLISECONDS FILE`
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define WORKERS 4
#define PRICES 2000

pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool stopping;
static int requests[2], journal;

static inline __attribute__((always_inline)) void compute(int turns)
{
	for (int i = 0; i < turns; i++)
		__asm__ volatile("");
}

static int compare_prices(const void *left, const void *right)
{
	return *(const int *)left - *(const int *)right;
}

NOINLINE void decode_json(void)
{
	compute(250000);
}

NOINLINE void check_signature(void)
{
	compute(150000);
}

NOINLINE void parse_request(void)
{
	decode_json();
	check_signature();
}

NOINLINE void cache_get(void)
{
	pthread_mutex_lock(&cache_lock);
	compute(100000);
	pthread_mutex_unlock(&cache_lock);
}

NOINLINE void rank_offers(int *prices)
{
	for (unsigned i = 0; i < PRICES; i++)
		prices[i] = (int)(i * 2654435761U % 9973);
	qsort(prices, PRICES, sizeof(*prices), compare_prices);
}

NOINLINE void render_page(const int *prices)
{
	char text[64];
	for (int i = 0; i < PRICES; i++)
		snprintf(text, sizeof(text), "<td>%.2f</td>", prices[i] / 100.0);
}

NOINLINE void handle_request(void)
{
	int prices[PRICES];
	parse_request();
	cache_get();
	rank_offers(prices);
	render_page(prices);
}

NOINLINE void *worker(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	for (char request; read(requests[0], &request, 1) == 1;)
		handle_request();
	return NULL;
}

NOINLINE void reload_entries(void)
{
	pthread_mutex_lock(&cache_lock);
	usleep(12000);
	pthread_mutex_unlock(&cache_lock);
}

NOINLINE void *refresher(void *unused)
{
	prctl(PR_SET_NAME, "refresher");
	for (; !stopping; usleep(50000))
		reload_entries();
	return NULL;
}

NOINLINE void *flusher(void *unused)
{
	static char block[256 * 1024];
	prctl(PR_SET_NAME, "journal");
	for (; !stopping; usleep(8000))
		if (pwrite(journal, block, sizeof(block), 0) < 0 || fdatasync(journal) < 0)
			err(1, "cannot write the journal");
	return NULL;
}

NOINLINE void merge_segments(void)
{
	compute(20000000);
}

NOINLINE void *compactor(void *unused)
{
	prctl(PR_SET_NAME, "compactor");
	for (; !stopping; usleep(3000))
		merge_segments();
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 3 || pipe(requests) < 0 ||
	    (journal = open(argv[2], O_WRONLY | O_CREAT, 0600)) < 0)
		err(1, "usage: shop MILLISECONDS FILE");
	pthread_t threads[WORKERS + 3];
	for (int i = 0; i < WORKERS + 2; i++)
		pthread_create(&threads[i], NULL,
			       i < WORKERS    ? worker
			       : i == WORKERS ? refresher
					      : flusher,
			       NULL);
	long rounds = atol(argv[1]) / 2;
	for (long round = 0; round <= rounds; round++) {
		if (round == rounds / 2)
			pthread_create(&threads[WORKERS + 2], NULL, compactor, NULL);
		if (write(requests[1], "r", 1) != 1)
			err(1, "cannot send a request");
		usleep(1900);
	}
	stopping = 1;
	close(requests[1]);
	for (int i = 0; i < WORKERS + 3; i++)
		pthread_join(threads[i], NULL);
}

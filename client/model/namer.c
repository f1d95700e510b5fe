#include "client/model/namer.h"

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

#define SWAP(a, b)                            \
	do {                                  \
		__typeof__(a) swapped_ = (a); \
		(a) = (b);                    \
		(b) = swapped_;               \
	} while (0)

struct namer {
	struct name_worker *worker;
	pthread_t thread;
	atomic_bool closing;

	pthread_mutex_t lock; // guards what follows
	pthread_cond_t changed;
	name_job_list jobs;
	name_answer_list answers;
	bool working;
};

// A step of the wall clock only makes one wait longer or shorter.
static struct timespec deadline_in(int64_t ns)
{
	int64_t deadline = clock_read_ns(CLOCK_REALTIME) + ns;
	return (struct timespec){ deadline / NS_PER_S, deadline % NS_PER_S };
}

static void publish(struct namer *namer, name_answer_list *answers)
{
	for (size_t i = 0; i < answers->count; i++)
		if (ARRAY_PUSH(&namer->answers, answers->items[i]) < 0)
			free(answers->items[i].frames);
	answers->count = 0;
}

static void *work(void *argument)
{
	struct namer *namer = argument;
	AUTO(array_cleanup) name_job_list jobs = { 0 };
	AUTO(array_cleanup) name_answer_list answers = { 0 };
	pthread_mutex_lock(&namer->lock);
	while (!namer->closing) {
		jobs.count = 0;
		SWAP(jobs, namer->jobs);
		namer->working = jobs.count;
		pthread_mutex_unlock(&namer->lock);
		for (size_t i = 0; i < jobs.count && !namer->closing; i++)
			name_worker_do(namer->worker, &jobs.items[i], &answers);
		struct timespec due = deadline_in(name_worker_tend(namer->worker, &answers));
		pthread_mutex_lock(&namer->lock);

		publish(namer, &answers);
		namer->working = false;
		pthread_cond_broadcast(&namer->changed);
		if (!namer->jobs.count && !namer->closing)
			pthread_cond_timedwait(&namer->changed, &namer->lock, &due);
	}
	pthread_mutex_unlock(&namer->lock);
	return NULL;
}

static void release(struct namer *namer)
{
	for (size_t i = 0; i < namer->answers.count; i++)
		free(namer->answers.items[i].frames);
	free(namer->answers.items);
	free(namer->jobs.items);
	name_worker_destroy(namer->worker);
	free(namer);
}

int namer_create(const char *socket_path, struct namer **namer_ret, struct error *err)
{
	struct namer *namer = malloc(sizeof(*namer));
	if (!namer)
		return error_no_memory(err);
	*namer = (struct namer){ name_worker_create(socket_path), .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	int result = namer->worker ? thread_start(&namer->thread, "naming", work, namer, err)
				   : error_no_memory(err);
	if (result < 0)
		release(namer);
	else
		*namer_ret = namer;
	return result;
}

void namer_destroy(struct namer *namer)
{
	if (!namer)
		return;
	pthread_mutex_lock(&namer->lock);
	namer->closing = true;
	pthread_cond_broadcast(&namer->changed);
	pthread_mutex_unlock(&namer->lock);
	pthread_join(namer->thread, NULL);
	release(namer);
}

bool namer_exchange(struct namer *namer, name_job_list *jobs, int timeout_ms,
		    name_answer_list *answers)
{
	pthread_mutex_lock(&namer->lock);
	if (jobs->count) {
		for (size_t i = 0; i < jobs->count; i++)
			(void)ARRAY_PUSH(&namer->jobs, jobs->items[i]);
		jobs->count = 0;
		pthread_cond_broadcast(&namer->changed);
	}
	struct timespec due =
		timeout_ms > 0 ? deadline_in(timeout_ms * NS_PER_MS) : (struct timespec){ 0 };
	for (int code = 0; timeout_ms && !code && (namer->working || namer->jobs.count);)
		code = timeout_ms < 0 ? pthread_cond_wait(&namer->changed, &namer->lock)
				      : pthread_cond_timedwait(&namer->changed, &namer->lock, &due);
	SWAP(*answers, namer->answers);
	bool done = !namer->working && !namer->jobs.count;
	pthread_mutex_unlock(&namer->lock);
	return done;
}

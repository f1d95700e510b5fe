#include "client/model/namer.h"

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

struct lane {
	struct namer *namer;
	const struct name_worker *worker;
	void *state;
	pthread_t thread;
	bool has_thread;

	// Under the namer's lock.
	pthread_cond_t has_work;
	name_job_list jobs;
	bool working;
};

struct namer {
	struct lane lanes[2];
	atomic_bool closing;

	pthread_mutex_t lock;
	pthread_cond_t answered;
	name_answer_list answers;
};

// A step of the wall clock only makes one wait longer or shorter.
static struct timespec deadline_in(int64_t ns)
{
	int64_t deadline = clock_read_ns(CLOCK_REALTIME) + ns;
	return (struct timespec){ deadline / NS_PER_S, deadline % NS_PER_S };
}

static void move_answers(name_answer_list *to, name_answer_list *from)
{
	for (size_t i = 0; i < from->count; i++)
		if (ARRAY_PUSH(to, from->items[i]) < 0)
			free(from->items[i].frames);
	from->count = 0;
}

static void *work(void *argument)
{
	struct lane *lane = argument;
	struct namer *namer = lane->namer;
	AUTO(array_cleanup) name_answer_list answers = { 0 };
	pthread_mutex_lock(&namer->lock);
	while (!namer->closing) {
		AUTO(array_cleanup) name_job_list jobs = TAKE(lane->jobs, (name_job_list){ 0 });
		lane->working = jobs.count;
		pthread_mutex_unlock(&namer->lock);
		for (size_t i = 0; i < jobs.count && !namer->closing; i++)
			lane->worker->do_job(lane->state, &jobs.items[i], &answers);
		struct timespec due = deadline_in(lane->worker->tend(lane->state, &answers));
		pthread_mutex_lock(&namer->lock);

		move_answers(&namer->answers, &answers);
		lane->working = false;
		pthread_cond_signal(&namer->answered);
		if (!lane->jobs.count && !namer->closing)
			pthread_cond_timedwait(&lane->has_work, &namer->lock, &due);
	}
	pthread_mutex_unlock(&namer->lock);
	return NULL;
}

static int start_lane(struct lane *lane, const char *socket_path, struct error *err)
{
	if (!(lane->state = lane->worker->create(socket_path)))
		return error_no_memory(err);
	int result = thread_start(&lane->thread, lane->worker->thread_name, work, lane, err);
	lane->has_thread = result == 0;
	return result;
}

static void end_lane(struct lane *lane)
{
	pthread_mutex_lock(&lane->namer->lock);
	pthread_cond_signal(&lane->has_work);
	pthread_mutex_unlock(&lane->namer->lock);
	if (lane->has_thread)
		pthread_join(lane->thread, NULL);
	if (lane->state)
		lane->worker->destroy(lane->state);
	free(lane->jobs.items);
}

int namer_create(const char *socket_path, struct namer **namer_ret, struct error *err)
{
	struct namer *namer = malloc(sizeof(*namer));
	if (!namer)
		return error_no_memory(err);
	*namer = (struct namer){
		.lanes = { { namer, &file_namer, .has_work = PTHREAD_COND_INITIALIZER },
			   { namer, &jit_namer, .has_work = PTHREAD_COND_INITIALIZER } },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.answered = PTHREAD_COND_INITIALIZER,
	};
	int result = start_lane(&namer->lanes[0], socket_path, err)
			     ?: start_lane(&namer->lanes[1], socket_path, err);
	if (result < 0)
		namer_destroy(namer);
	else
		*namer_ret = namer;
	return result;
}

void namer_destroy(struct namer *namer)
{
	if (!namer)
		return;
	namer->closing = true;
	for (size_t i = 0; i < ARRAY_SIZE(namer->lanes); i++)
		end_lane(&namer->lanes[i]);
	for (size_t i = 0; i < namer->answers.count; i++)
		free(namer->answers.items[i].frames);
	free(namer->answers.items);
	free(namer);
}

static bool is_busy(const struct namer *namer)
{
	for (size_t i = 0; i < ARRAY_SIZE(namer->lanes); i++)
		if (namer->lanes[i].working || namer->lanes[i].jobs.count)
			return true;
	return false;
}

bool namer_exchange(struct namer *namer, name_job_list *jobs, int timeout_ms,
		    name_answer_list *answers)
{
	pthread_mutex_lock(&namer->lock);
	for (size_t i = 0; i < jobs->count; i++) {
		struct lane *lane = &namer->lanes[jobs->items[i].kind >= NAME_GENERATED];
		if (!lane->jobs.count)
			pthread_cond_signal(&lane->has_work);
		(void)ARRAY_PUSH(&lane->jobs, jobs->items[i]);
	}
	jobs->count = 0;
	struct timespec due =
		timeout_ms > 0 ? deadline_in(timeout_ms * NS_PER_MS) : (struct timespec){ 0 };
	for (int code = 0; timeout_ms && !code && is_busy(namer);)
		code = timeout_ms < 0
			       ? pthread_cond_wait(&namer->answered, &namer->lock)
			       : pthread_cond_timedwait(&namer->answered, &namer->lock, &due);
	move_answers(answers, &namer->answers);
	bool done = !is_busy(namer);
	pthread_mutex_unlock(&namer->lock);
	return done;
}

#include "kernel-bridge/linux/errand.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/macros.h"

#define PATIENCE_NS (500 * NS_PER_MS)
#define PATIENCE_PER_QUEUED_NS (2 * NS_PER_MS)

void errands_init(struct errands *errands, struct capture *capture, struct merge *merge,
		  int done_fd)
{
	*errands = (struct errands){ .capture = capture,
				     .merge = merge,
				     .done_fd = done_fd,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .has_work = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&errands->in_merge);
	TAILQ_INIT(&errands->aside);
	TAILQ_INIT(&errands->queue);
}

static void release(struct errand *errand)
{
	errand->errands->overdue_count -= errand->is_overdue;
	if (errand->kind->release)
		errand->kind->release(errand);
	free(errand);
}

// Returns NULL once there will be no more.
static struct errand *await_errand(struct errands *errands)
{
	pthread_mutex_lock(&errands->lock);
	errands->idle_threads++;
	while (!errands->queued && !errands->is_closing)
		pthread_cond_wait(&errands->has_work, &errands->lock);
	errands->idle_threads--;
	struct errand *errand = TAILQ_FIRST(&errands->queue);
	if (errand) {
		TAILQ_REMOVE(&errands->queue, errand, in_queue);
		errands->queued--;
	}
	pthread_mutex_unlock(&errands->lock);
	return errand;
}

static void *run_errands(void *argument)
{
	struct errands *errands = argument;
	for (struct errand *errand; (errand = await_errand(errands));) {
		errand->kind->work(errand);
		// Release pairs with the acquire in is_done(): the result is then whole.
		atomic_store_explicit(&errand->is_done, true, memory_order_release);
		eventfd_write(errands->done_fd, 1);
	}
	return NULL;
}

static bool is_done(struct errand *errand)
{
	return atomic_load_explicit(&errand->is_done, memory_order_acquire);
}

static void set_aside(struct errand *errand)
{
	TAILQ_REMOVE(&errand->errands->in_merge, errand, in_list);
	TAILQ_INSERT_TAIL(&errand->errands->aside, errand, in_list);
}

static enum merge_step take_errand(struct merge_source *source)
{
	struct errand *errand = CONTAINER_OF(source, struct errand, source);
	struct errands *errands = errand->errands;
	if (!is_done(errand)) {
		if (!errands->must_hurry && clock_now_ns() < errand->deadline)
			return MERGE_WAIT;
		errand->is_overdue = true;
		errands->overdue_count++;
		set_aside(errand);
		return MERGE_GONE;
	}
	if (!errand->kind->report(errand))
		return MERGE_NEXT;
	TAILQ_REMOVE(&errands->in_merge, errand, in_list);
	release(errand);
	return MERGE_GONE;
}

void *errand_create(struct errands *errands, const struct errand_kind *kind)
{
	struct errand *errand = calloc(1, kind->size);
	if (errand)
		*errand = (struct errand){ .source.take = take_errand,
					   .kind = kind,
					   .errands = errands,
					   .capture = errands->capture };
	return errand;
}

// The lock is held.
static int enqueue(struct errands *errands, struct errand *errand)
{
	if (errands->queued >= errands->idle_threads &&
	    errands->thread_count < ERRAND_THREADS_MAX &&
	    pthread_create(&errands->threads[errands->thread_count], NULL, run_errands, errands) ==
		    0)
		errands->thread_count++;
	if (!errands->thread_count)
		return -EAGAIN;
	bool is_ordered = errand->source.time != ERRAND_UNORDERED;
	if (is_ordered && merge_add(errands->merge, &errand->source) < 0)
		return -ENOMEM;

	// With every thread stuck, waiting would be in vain.
	if (errands->overdue_count < ERRAND_THREADS_MAX)
		errand->deadline = clock_now_ns() + PATIENCE_NS +
				   (int64_t)errands->queued * PATIENCE_PER_QUEUED_NS;
	struct errand_list *list = is_ordered ? &errands->in_merge : &errands->aside;
	TAILQ_INSERT_TAIL(list, errand, in_list);
	TAILQ_INSERT_TAIL(&errands->queue, errand, in_queue);
	errands->queued++;
	return 0;
}

int errand_start(struct errand *errand, int64_t time)
{
	struct errands *errands = errand->errands;
	errand->source.time = time;
	pthread_mutex_lock(&errands->lock);
	int result = enqueue(errands, errand);
	pthread_mutex_unlock(&errands->lock);
	if (result < 0)
		release(errand);
	else
		pthread_cond_signal(&errands->has_work);
	return result;
}

void errands_collect(struct errands *errands)
{
	for (struct errand *errand = TAILQ_FIRST(&errands->aside), *next; errand; errand = next) {
		next = TAILQ_NEXT(errand, in_list);
		if (!is_done(errand))
			continue;
		TAILQ_REMOVE(&errands->aside, errand, in_list);
		if (errand->source.time == ERRAND_UNORDERED) {
			if (errand->kind->report)
				errand->kind->report(errand);
		} else if (!errand->is_cancelled &&
			   merge_add(errands->merge, &errand->source) == 0) {
			TAILQ_INSERT_TAIL(&errands->in_merge, errand, in_list);
			continue;
		}
		release(errand);
	}
}

void errands_cancel(struct errands *errands)
{
	TAILQ_CONCAT(&errands->aside, &errands->in_merge, in_list);
	struct errand *errand;
	TAILQ_FOREACH(errand, &errands->aside, in_list)
		errand->is_cancelled = true;
	eventfd_write(errands->done_fd, 1);
}

bool errands_deinit(struct errands *errands)
{
	pthread_mutex_lock(&errands->lock);
	errands->is_closing = true;
	pthread_cond_broadcast(&errands->has_work);
	pthread_mutex_unlock(&errands->lock);

	struct timespec deadline = { .tv_sec = clock_read_ns(CLOCK_REALTIME) / NS_PER_S + 2 };
	for (size_t i = 0; i < errands->thread_count; i++)
		if (pthread_timedjoin_np(errands->threads[i], NULL, &deadline) != 0)
			return false;
	errands_cancel(errands);
	for (struct errand *errand = TAILQ_FIRST(&errands->aside), *next; errand; errand = next) {
		next = TAILQ_NEXT(errand, in_list);
		release(errand);
	}
	return true;
}

// Work that can block, done on another thread, whose result takes its place in the stream. The
// stream waits for an errand briefly; after that it is overdue, and reports whenever it is done.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "kernel-bridge/merge.h"

#define ERRAND_THREADS_MAX 8

// The time of an errand that has no place in the stream, and outlasts errands_cancel().
#define ERRAND_UNORDERED (-1)

struct errand;

struct errand_kind {
	size_t size; // of the struct that begins with the errand
	void (*work)(struct errand *errand); // the only one that runs on another thread
	// Returns true when it has no more to report. Otherwise it may set source.time. An
	// unordered errand can do without.
	bool (*report)(struct errand *errand);
	void (*release)(struct errand *errand); // always, and last; can be NULL
};

struct errand {
	struct merge_source source;
	const struct errand_kind *kind;
	struct errands *errands;
	struct capture *capture;
	int64_t deadline;
	atomic_bool is_done;
	bool is_overdue, is_cancelled;
	TAILQ_ENTRY(errand) in_list, in_queue;
};

TAILQ_HEAD(errand_list, errand);

struct errands {
	struct capture *capture;
	struct merge *merge;
	int done_fd; // an eventfd, raised as each is done
	bool must_hurry; // set by the owner: the stream cannot afford to wait
	struct errand_list in_merge, aside;
	size_t overdue_count;

	pthread_mutex_t lock; // guards the rest
	pthread_cond_t has_work;
	struct errand_list queue;
	size_t queued, idle_threads, thread_count;
	pthread_t threads[ERRAND_THREADS_MAX];
	bool is_closing;
};

void errands_init(struct errands *errands, struct capture *capture, struct merge *merge,
		  int done_fd);
// Returns false, and leaves everything in place, if a thread is stuck.
bool errands_deinit(struct errands *errands);

// Returns a zeroed errand for the caller to fill and start, or NULL.
void *errand_create(struct errands *errands, const struct errand_kind *kind);
// Nothing later than `time` passes until it has reported. If this fails, the errand is released.
int errand_start(struct errand *errand, int64_t time);

static inline bool errand_holds_stream(const struct errand *errand)
{
	return !errand->is_overdue && !errand->is_cancelled;
}

// Brings in those that were set aside and are done now. Call it between runs of the merge.
void errands_collect(struct errands *errands);
// None will report. The caller empties the merge.
void errands_cancel(struct errands *errands);

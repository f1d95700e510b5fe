#include "client/web/why_queue.h"

#include <string.h>

#include "base/thread.h"
#include "client/web/api.h"

#define WHY_ROWS 12
#define MAX_WAITING 16
#define MAX_THREADS 1000

struct tid_text {
	char digits[12];
};

// It shares nothing with the source, whose model belongs to the event loop's thread.
struct job {
	struct evhttp_request *request;
	char *path;
	int64_t since, until, min_duration_ns;
	ARRAY(struct tid_text) tids;

	int result;
	struct page page;
	struct error error;
};

struct why_queue {
	why_reply *reply;
	struct event *done;
	int ends[2]; // The thread writes a byte when it has finished.
	pthread_t thread;
	struct job *running;
	ARRAY(struct job *) waiting;
};

static void job_destroy(struct job *job)
{
	page_deinit(&job->page);
	free(job->tids.items);
	free(job->path);
	free(job);
}

DEFINE_CLEANUP(job_cleanup, struct job *, job_destroy)

// Narrowing the range to the threads' lives saves reading, and tells apart two with one tid.
static int choose_threads(struct job *job, const struct query *query, struct error *err)
{
	const struct model *model = source_model(query->source);
	int64_t first = TIME_NEVER, last = INT64_MIN;
	for (uint32_t id = 1; query->in_index.threads && id < model->threads.count; id++) {
		const struct thread *thread = &model->threads.items[id];
		if (!query->in_index.threads[id] || thread_is_stand_in(thread) ||
		    thread->start_time > query->selection.until ||
		    thread->end_time < query->selection.since)
			continue;
		first = MIN(first, thread->start_time);
		last = MAX(last, thread->end_time);
		snprintf(ARRAY_AT(&job->tids, job->tids.count)->digits, sizeof(struct tid_text),
			 "%d", thread->tid);
	}
	job->since = MAX(query->selection.since, first);
	job->until = MIN(query->selection.until, last);
	job->min_duration_ns = query->selection.min_duration_ns;
	if (!query->in_index.threads)
		return error_set(err, -EINVAL, "name the threads, with ids, thread, pid or cgroup");
	if (job->tids.count > MAX_THREADS)
		return error_set(err, -EINVAL, "select at most %d threads", MAX_THREADS);
	return job->tids.count ? 0
			       : error_set(err, -ESRCH, "no such thread is alive in this range");
}

static int job_create(struct source *source, const char *query_text, struct job **job_ret,
		      struct error *err)
{
	AUTO(job_cleanup) struct job *job = calloc(1, sizeof(*job));
	if (!job || !(job->path = strdup(recording_path(source->recording))))
		return error_no_memory(err);
	job->page = page_for_json();
	AUTO(parameters_deinit) parameters list = { 0 };
	AUTO(query_deinit) struct query query = { 0 };
	int result = parameters_parse(&list, query_text, SELECTING, err);
	result = result ?: api_wait(source, &list, err);
	result = result ?: query_parse(&query, source, &list, "", err);
	result = result ?: choose_threads(job, &query, err);
	if (result == 0)
		*job_ret = TAKE_PTR(job);
	return result;
}

static int explain(struct job *job, struct recording *recording)
{
	const struct capture_info *info = &recording_model(recording)->info;
	AUTO(array_cleanup) ARRAY(const char *) tids = { 0 };
	ARRAY_FOREACH(&job->tids, tid)
		must(ARRAY_PUSH(&tids, tid->digits));
	struct selection selection = { MAX(job->since, info->start_time), job->until,
				       job->min_duration_ns, .threads = tids.items,
				       .thread_count = tids.count };
	if (selection.since > selection.until || job->until > info->end_time)
		return error_set(&job->error, -ESTALE, "%s no longer holds this range", job->path);
	struct report_options options = REPORT_OPTIONS_DEFAULT;
	options.limit = WHY_ROWS;
	int result = recording_load(recording, selection.since, selection.until, &job->error)
			     ?: why_write(recording, &selection, NULL, &options, &job->page,
					  &job->error);
	// The command line is for `info` to show or to hide.
	json_object_del(job->page.root, "command");
	json_object_del(job->page.root, "file");
	return result;
}

int why_answer(struct source *source, const char *query_text, FILE *out, struct error *err)
{
	AUTO(job_cleanup) struct job *job = NULL;
	int result = job_create(source, query_text, &job, err);
	if (result == 0 && (result = explain(job, source->recording)) < 0)
		*err = job->error;
	return result ?: json_print_line(json_incref(job->page.root), out, err);
}

static void *run_job(void *context)
{
	struct why_queue *queue = context;
	struct job *job = queue->running;
	AUTO(recording_cleanup) struct recording *recording = NULL;
	job->result = recording_open(job->path, &recording, &job->error) ?: explain(job, recording);
	(void)!write(queue->ends[1], "", 1);
	return NULL;
}

static void finish_job(struct why_queue *queue)
{
	AUTO(job_cleanup) struct job *job = TAKE_PTR(queue->running);
	queue->reply(job->request, job->result, job->result < 0 ? NULL : job->page.root,
		     &job->error);
}

// The newest goes first: a page has lost interest in its earlier questions.
static void start_job(struct why_queue *queue)
{
	while (!queue->running && queue->waiting.count) {
		struct job *job = queue->running = queue->waiting.items[--queue->waiting.count];
		int result =
			evhttp_request_get_connection(job->request)
				? thread_start(&queue->thread, "why", run_job, queue, &job->error)
				: -ECONNRESET;
		if (result < 0) {
			job->result = result;
			finish_job(queue);
		}
	}
}

static void take_result(evutil_socket_t fd, short events, void *context)
{
	struct why_queue *queue = context;
	char byte;
	if (read(fd, &byte, 1) != 1)
		return;
	pthread_join(queue->thread, NULL);
	finish_job(queue);
	start_job(queue);
}

int why_queue_add(struct why_queue *queue, struct source *source, struct evhttp_request *request,
		  const char *query_text, struct error *err)
{
	if (queue->waiting.count == MAX_WAITING)
		return error_set(err, -EBUSY, "too many questions are waiting: ask again soon");
	struct job *job = NULL;
	int result = job_create(source, query_text, &job, err);
	if (!job)
		return result;
	job->request = request;
	must(ARRAY_PUSH(&queue->waiting, job));
	start_job(queue);
	return 0;
}

int why_queue_create(struct event_base *base, why_reply *reply, struct why_queue **queue_ret,
		     struct error *err)
{
	struct why_queue *queue = *queue_ret = calloc(1, sizeof(*queue));
	if (!queue)
		return error_no_memory(err);
	*queue = (struct why_queue){ reply, .ends = { -1, -1 } };
	if (pipe(queue->ends) < 0)
		return error_errno(err, "cannot make a pipe");
	queue->done = event_new(base, queue->ends[0], EV_READ | EV_PERSIST, take_result, queue);
	return queue->done && event_add(queue->done, NULL) == 0 ? 0 : error_no_memory(err);
}

void why_queue_destroy(struct why_queue *queue)
{
	if (!queue)
		return;
	if (queue->running) {
		pthread_join(queue->thread, NULL);
		finish_job(queue);
	}
	ARRAY_FOREACH(&queue->waiting, job) {
		queue->running = *job;
		(*job)->result = error_set(&(*job)->error, -ECANCELED, "the server is ending");
		finish_job(queue);
	}
	if (queue->done)
		event_free(queue->done);
	fd_cleanup(&queue->ends[0]);
	fd_cleanup(&queue->ends[1]);
	free(queue->waiting.items);
	free(queue);
}

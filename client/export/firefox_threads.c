#include "client/export/firefox_threads.h"

#include "base/clock.h"
#include "client/store/scan.h"

// A wait is cut into pieces of this part of the range, so that a range selected in the viewer gets
// about its share.
#define PIECES_PER_RANGE 100

// Waits shorter than this share a sample, or a busy thread's would be more than the viewer loads.
#define SHORT_WAIT_NS NS_PER_MS

struct short_waits {
	uint64_t key; // key_pair(track, node)
	struct timed_stack sum;
};

static struct firefox_thread *thread_of(struct firefox_threads *all, uint32_t thread)
{
	return &all->threads.items[all->tracks.of_thread.items[thread]];
}

static void add_long_wait(struct firefox_threads *all, const struct profile_piece *piece,
			  struct timed_stack sample)
{
	struct firefox_thread *thread = thread_of(all, piece->thread);
	int64_t step = MAX(pass_duration(all->observer.pass) / PIECES_PER_RANGE, SHORT_WAIT_NS);
	int64_t start = piece->end - piece->time_ns, count = piece->time_ns / step + 2;
	int64_t gap = (piece->time_ns - 1) / (count - 1);
	for (int64_t i = 0; i < count; i++) {
		sample.time = start + i * gap;
		sample.weight_ns = piece->time_ns / count + (i < piece->time_ns % count);
		if (piece->state == STATE_RUNNING)
			sample.cpu_ns = thread->cpu_ns - piece->time_ns + i * gap;
		must(ARRAY_PUSH(&thread->samples, sample));
	}
}

static void add_short_wait(struct firefox_threads *all, uint32_t track, struct timed_stack sample)
{
	struct short_waits *waits = KEYED_AT(&all->short_waits, key_pair(track, sample.node));
	sample.weight_ns += waits->sum.weight_ns;
	if (sample.weight_ns >= SHORT_WAIT_NS) {
		must(ARRAY_PUSH(&all->threads.items[track].samples, sample));
		sample.weight_ns = 0;
	}
	waits->sum = sample;
}

static void take_piece(struct profile *pieces, const struct profile_piece *piece)
{
	struct firefox_threads *all = CONTAINER_OF(pieces, struct firefox_threads, pieces);
	const struct pass *pass = all->observer.pass;
	struct firefox_thread *thread = thread_of(all, piece->thread);
	const struct interval *current = &pass->current.items[piece->thread];
	if (!model_has(pass->model, HAS_SCHEDULING))
		thread->cpu_ns += piece->time_ns;
	struct timed_stack sample = { piece->end, thread->cpu_ns, piece->time_ns,
				      call_tree_add(&all->tree, piece->stack, piece->state) };
	if (piece->is_sample) {
		if (current->state == STATE_RUNNING)
			sample.cpu_ns += piece->end - current->start;
		must(ARRAY_PUSH(&thread->samples, sample));
	} else if (piece->time_ns >= SHORT_WAIT_NS) {
		add_long_wait(all, piece, sample);
	} else {
		add_short_wait(all, all->tracks.of_thread.items[piece->thread], sample);
	}
}

static void take_run(struct observer *observer, const struct interval *run)
{
	struct firefox_threads *all = CONTAINER_OF(observer, struct firefox_threads, observer);
	thread_of(all, run->thread)->cpu_ns += run->end - run->start;
}

static void take_event(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct firefox_threads *all = CONTAINER_OF(observer, struct firefox_threads, observer);
	const struct selection *selection = all->job->selection;
	struct marker marker = { event->time, event->time, MARKER_EXEC, event->team };
	if (event->kind == EVENT_IO_END) {
		const struct io_request *io = event->io;
		if (event->time - io->submit_time < selection->min_duration_ns)
			return;
		marker = (struct marker){ MAX(io->start_time, selection->since),
					  event->time,
					  MARKER_IO,
					  io->device,
					  io->status,
					  io->operation,
					  io->offset,
					  io_request_bytes(io) };
	}
	must(ARRAY_PUSH(&thread_of(all, event->thread)->markers, marker));
}

static int earlier_first(const void *left, const void *right)
{
	const struct timed_stack *a = left, *b = right;
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return (a->cpu_ns > b->cpu_ns) - (a->cpu_ns < b->cpu_ns);
}

static void finish(struct firefox_threads *all, const struct model *model)
{
	const struct selection *selection = all->job->selection;
	ARRAY_FOREACH(&all->short_waits, waits) {
		if (waits->sum.weight_ns)
			must(ARRAY_PUSH(&all->threads.items[key_high(waits->key)].samples,
					waits->sum));
	}
	ARRAY_FOREACH(&all->threads, thread) {
		if (all->job->options.view != PROFILE_CPU && thread->samples.count)
			qsort(thread->samples.items, thread->samples.count,
			      sizeof(struct timed_stack), earlier_first);
	}
	ARRAY_FOREACH(&model->losses, loss) {
		struct marker marker = { MAX(loss->start_time, selection->since),
					 MIN(loss->end_time, selection->until), MARKER_LOSS,
					 (uint32_t)(loss - model->losses.items) };
		if (export_has_loss(all->job, loss))
			must(ARRAY_PUSH(&thread_of(all, 0)->markers, marker));
	}
}

int firefox_threads_gather(struct firefox_threads *all, const struct export_job *job,
			   struct error *err)
{
	const struct model *model = recording_model(job->recording);
	all->job = job;
	all->tracks = tracks_of(job);
	all->tree.model = model;
	ARRAY_AT(&all->threads, all->tracks.threads.count - 1);
	all->observer = (struct observer){
		.states = STATE_BIT(STATE_RUNNING),
		.interval_ended = take_run,
		.kinds = EVENT_BIT(EVENT_IO_END) | EVENT_BIT(EVENT_EXEC),
		.event = take_event,
	};
	AUTO(pass_deinit) struct pass pass = pass_over(model, job->selection);
	pass_add(&pass, &all->observer);
	profile_observe_pieces(&all->pieces, &pass, job->options.view, take_piece);
	int result = recording_scan(job->recording, &pass, err);
	finish(all, model);
	return result;
}

void firefox_threads_deinit(struct firefox_threads *all)
{
	ARRAY_FOREACH(&all->threads, thread) {
		free(thread->samples.items);
		free(thread->markers.items);
	}
	free(all->threads.items);
	tracks_deinit(&all->tracks);
	call_tree_deinit(&all->tree);
	keyed_deinit(&all->short_waits);
}

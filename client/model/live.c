#include "client/model/live.h"

#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "client/model/decoder.h"
#include "client/model/namer.h"

#define BATCH_EVENTS 1024 // They stay in the cache while the caller works on them.
#define CLOCK_STEP_NS NS_PER_MS
#define CLOCK_READING_NS (100 * NS_PER_US)
#define SIZE_BEFORE_RENEWAL (4 * MIB)
#define RENEW_WAIT_MS 3

struct live {
	struct profilerd *connection;
	uint64_t subscription;
	int64_t daemon_cpu_ns; // at the start
	struct namer *namer;
	name_answer_list answers;
	struct decoder decoder;
	struct present present;
	size_t size_kept; // by the latest renewal

	struct profilerd_batch wire;
	bool is_replay, holds_wire, ended;
	bool asked; // A request since the last read has brought the awaited batch in.
	live_tap *tap;
	void *tap_context;
};

static int connection_error(const struct live *live, int code, struct error *err)
{
	return error_set(err, code, "%s", profilerd_error(live->connection));
}

// Adds a reading at the start, after a suspend, and after the wall clock was set.
static void watch_clocks(struct live *live)
{
	struct model *model = live->decoder.model;
	struct clock_reading now;
	do
		now = (struct clock_reading){ clock_now_ns(), clock_read_ns(CLOCK_BOOTTIME),
					      clock_read_ns(CLOCK_REALTIME) };
	while (clock_now_ns() - now.time > CLOCK_READING_NS);
	now.time += live->decoder.time_offset_ns;

	const struct clock_reading *last = &model->clocks.items[model->clocks.count - 1];
	int64_t passed = now.time - last->time;
	if (model->clocks.count == 1 ||
	    llabs(now.wall_ns - last->wall_ns - passed) > CLOCK_STEP_NS ||
	    llabs(now.boot_ns - last->boot_ns - passed) > CLOCK_STEP_NS)
		model_add_clocks(model, now);
}

static void describe_capture(struct model *model, const struct profilerd_subscription *subscription)
{
	struct utsname host = { 0 };
	uname(&host);
	char system[2 * sizeof(host.release)];
	snprintf(system, sizeof(system), "%s %s", host.sysname, host.release);
	model_set_info(model, (struct capture_info){
				      .flags = subscription->flags,
				      .cpus = MAX(subscription->cpus, 1),
				      .online_cpus = subscription->online_cpus,
				      .interval_ns = subscription->interval_us * NS_PER_US,
				      .exit_status = -1,
				      .recorder_pid = getpid(),
				      .scope = subscription->scope,
				      .host = host.nodename,
				      .system = system,
				      .machine = host.machine,
			      });
}

int64_t live_daemon_cpu_ns(struct live *live)
{
	const struct profilerd_status *status;
	live->asked = true;
	return profilerd_status(live->connection, &status) < 0
		       ? 0
		       : status->cpu_ns - live->daemon_cpu_ns;
}

int live_open(struct profilerd *connection, const struct live_options *options,
	      struct live **live_ret, struct error *err)
{
	AUTO(live_cleanup) struct live *live = calloc(1, sizeof(*live));
	if (!live) {
		profilerd_destroy(connection);
		return error_no_memory(err);
	}
	live->connection = connection;
	struct decoder *decoder = &live->decoder;
	if (!(decoder->model = decoder->code.model = model_create()))
		return error_no_memory(err);
	decoder->launched_pid = options->launched_pid;
	live->is_replay = options->is_replay;
	if (!live->is_replay)
		live->daemon_cpu_ns = live_daemon_cpu_ns(live);

	const struct profilerd_subscription *subscription;
	struct profilerd_options wanted = options->subscription;
	wanted.locking_lookup_size = OBJECT_LOOKUP_BYTES;
	int result = profilerd_subscribe(connection, &wanted, &subscription);
	if (result < 0)
		return connection_error(live, result, err);
	live->subscription = subscription->id;
	describe_capture(decoder->model, subscription);
	result = namer_create(live->is_replay ? NAMER_NO_DAEMON : options->socket_path,
			      &live->namer, err);
	if (result == 0)
		*live_ret = TAKE_PTR(live);
	return result;
}

void live_close(struct live *live)
{
	if (!live)
		return;
	namer_destroy(live->namer);
	profilerd_destroy(live->connection);
	decoder_deinit(&live->decoder);
	model_destroy(live->decoder.model);
	present_deinit(&live->present);
	free(live->answers.items);
	free(live);
}

struct model *live_model(const struct live *live)
{
	return live->decoder.model;
}

void live_continue(struct live *live, int64_t time_offset_ns, uint64_t last_serial)
{
	live->decoder.time_offset_ns = time_offset_ns;
	live->decoder.model->last_serial = last_serial;
}

bool live_has_batch(const struct live *live)
{
	return live->holds_wire || live->ended || live->asked;
}

int live_fd(const struct live *live)
{
	return profilerd_fd(live->connection);
}

static bool exchange_names(struct live *live, int timeout_ms)
{
	bool done =
		namer_exchange(live->namer, &live->decoder.code.jobs, timeout_ms, &live->answers);
	code_map_apply(&live->decoder.code, &live->answers);
	return done;
}

void live_wait_for_names(struct live *live)
{
	exchange_names(live, -1);
}

void live_set_tap(struct live *live, live_tap *tap, void *context)
{
	live->tap = tap;
	live->tap_context = context;
}

// Like decoder_take(), one wire event at a time.
static bool take_with_tap(struct live *live)
{
	struct decoder *decoder = &live->decoder;
	int32_t launched_pid = decoder->launched_pid;
	for (size_t i = 0; i < BATCH_EVENTS && launched_pid == decoder->launched_pid; i++) {
		const struct system_profiler_event_header *event =
			profilerd_events_next(&live->wire.events);
		if (!event)
			return false;
		// What is removed has a name only before, what is added only after.
		bool removes = event->event == B_SYSTEM_PROFILER_TEAM_REMOVED ||
			       event->event == B_SYSTEM_PROFILER_THREAD_REMOVED;
		if (removes)
			live->tap(live->tap_context, event, decoder);
		struct profilerd_events one = { (const uint8_t *)event,
						sizeof(*event) + event->size };
		decoder_take(decoder, &one, decoder->events.events.count + 1);
		if (!removes)
			live->tap(live->tap_context, event, decoder);
	}
	return true;
}

static int check_memory(const struct live *live, struct error *err)
{
	bool failed = live->decoder.model->out_of_memory || live->decoder.events.out_of_memory ||
		      live->present.out_of_memory;
	return failed ? error_no_memory(err) : 0;
}

static void decode_some(struct live *live)
{
	struct decoder *decoder = &live->decoder;
	struct event_list *list = &decoder->events;
	bool hidden = decoder->launched_pid;
	live->holds_wire = live->tap ? take_with_tap(live)
				     : decoder_take(decoder, &live->wire.events, BATCH_EVENTS);
	live->ended = !live->holds_wire && live->wire.end;
	if (live->ended) {
		decoder_start(decoder);
		code_map_ask(&decoder->code, (struct name_job){ NOTE_STREAM_ENDED });
	}
	present_follow(&live->present, decoder->model, list->events.items, list->events.count);
	decoder->model->info.end_time = decoder->time;
	if (!hidden)
		return;

	// Of the time before the launch, only the state at its end remains.
	event_list_clear(list);
	if (decoder->launched_pid)
		return;
	present_restate(&live->present, decoder->time, EVENTS_SCHEDULING, list);
	for (size_t i = 0; i < list->events.count; i++)
		list->events.items[i].found.since = decoder->time;
	present_follow(&live->present, decoder->model, list->events.items, list->events.count);
}

int live_read(struct live *live, int timeout_ms, struct event_batch *batch_ret, struct error *err)
{
	struct event_list *list = &live->decoder.events;
	event_list_clear(list);
	if (live->ended)
		return 0;
	if (!live->holds_wire) {
		int result = profilerd_read(live->connection, timeout_ms, &live->wire);
		if (result < 0 && result != -EAGAIN && result != -EINTR)
			return connection_error(live, result, err);
		live->holds_wire = result == 0;
		live->asked = false;
		if (!live->is_replay)
			watch_clocks(live);
		// Generated code may have been replaced since the last batch.
		exchange_names(live, 0);
	}
	while (live->holds_wire && !list->events.count && !check_memory(live, err))
		decode_some(live);
	if (!live->holds_wire) {
		// If this fails, so does the next read.
		if (!live->ended)
			profilerd_release(live->connection);
		exchange_names(live, 0);
	}
	*batch_ret = event_list_batch(list, live->decoder.time);
	return check_memory(live, err) ?: 1;
}

// Any request makes the daemon answer a waiting one first.
void live_hurry(struct live *live)
{
	live_daemon_cpu_ns(live);
}

int live_stop(struct live *live, struct error *err)
{
	live->asked = true;
	int result = profilerd_stop(live->connection, live->subscription);
	return result < 0 && result != -ENOENT ? connection_error(live, result, err) : 0;
}

bool live_can_renew(struct live *live)
{
	return !live->decoder.launched_pid && exchange_names(live, RENEW_WAIT_MS);
}

bool live_has_outgrown(const struct live *live)
{
	return model_size(live->decoder.model) >= 2 * live->size_kept + SIZE_BEFORE_RENEWAL;
}

int live_renew_keeping(struct live *live, struct event_batch *present_ret, struct model **old_ret,
		       struct error *err)
{
	live_wait_for_names(live);
	struct model *model = model_create();
	if (!model)
		return error_no_memory(err);
	*old_ret = live->decoder.model;
	decoder_move(&live->decoder, model, &live->present);
	live->size_kept = model_size(model);
	*present_ret = event_list_batch(&live->decoder.events, live->decoder.time);
	return check_memory(live, err);
}

int live_renew(struct live *live, struct event_batch *present_ret, struct error *err)
{
	AUTO(model_cleanup) struct model *old = NULL;
	return live_renew_keeping(live, present_ret, &old, err);
}

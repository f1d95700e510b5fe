// profctl push
#include <inttypes.h>

#include "base/clock.h"
#include "client/fleet/aggregator.h"
#include "client/fleet/courier.h"
#include "client/fleet/sql_text.h"
#include "client/profctl/fleet_options.h"
#include "client/profctl/input.h"
#include "client/profctl/live_input.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

#define USUAL_INTERVAL_S 60
#define USUAL_FREQUENCY_HZ 49
#define LIVE_POLL_MS 1000

static struct clickhouse_options server_options;
static const char *cluster, *host, *spool_path;
static text_list labels;
static bool with_args;
static int64_t every_ns, spool_bytes = GIB, patience_ns = 30 * NS_PER_S;

struct push {
	struct clickhouse server;
	struct sender sender;
	struct origin origin;
	struct aggregator aggregator;
	struct spool spool;
	struct courier courier;
	uint64_t intervals;
};

static void push_deinit(struct push *push)
{
	aggregator_deinit(&push->aggregator);
	spool_close(&push->spool);
	sender_deinit(&push->sender);
	clickhouse_deinit(&push->server);
}

static struct origin origin_of(const struct capture_info *info, uint64_t source)
{
	return (struct origin){
		.host = host
				?: *info->host ? info->host
					       : "[unknown]",
		.labels = labels.items,
		.label_count = labels.count,
		.source = source,
		.cpus = info->online_cpus,
		.sample_ns = info->interval_ns,
	};
}

// The same for a file as it grows, and as a flight recorder expires its start.
static uint64_t source_of_file(const struct model *model, const struct invocation *invocation,
			       const struct selection *selection)
{
	const struct capture_info *info = &model->info;
	uint64_t source = id_mix_text(id_mix(0, info->flags), info->scope);
	if (!info->flight_recorder)
		source = id_mix(id_mix(source, info->recorder_pid),
				model_wall_time(model, info->start_time));

	source = id_mix(source, invocation->since ? selection->since : 0);
	source = id_mix(source, invocation->until ? selection->until : 0);
	source = id_mix_text(id_mix(source, selection->min_duration_ns), selection->cgroup ?: "");
	ARRAY_FOREACH(&invocation->pids, pid)
		source = id_mix(source, *pid);
	ARRAY_FOREACH(&invocation->threads, thread)
		source = id_mix_text(source, *thread);
	return source;
}

static int send_patiently(struct push *push, struct shipment *shipment, struct error *err)
{
	int64_t end = clock_now_ns() + patience_ns;
	int result;
	while ((result = sender_send(&push->sender, shipment, err)) == -EAGAIN &&
	       clock_now_ns() < end) {
		sender_complain(&push->sender, err);
		int64_t pause_ns = CLAMP(end - clock_now_ns(), 0, sender_pause_ns(&push->sender));
		nanosleep(&(struct timespec){ pause_ns / NS_PER_S, pause_ns % NS_PER_S }, NULL);
	}
	shipment_deinit(shipment);
	if (result == 0)
		return 0;
	return error_set(err, result,
			 "%s\n  the file is unchanged, and pushing it again counts nothing twice",
			 err->message);
}

// A file needs no spool: it is one.
static int ship_batches(struct push *push, struct shipment *shipment, struct error *err)
{
	int result = 0;
	for (struct batch batch; result == 0 && aggregator_take(&push->aggregator, &batch);
	     push->intervals++) {
		shipment_add_batch(shipment, &push->origin, &batch);
		batch_deinit(&batch);
		if (shipment_size(shipment) >= SHIPMENT_SIZE_WANTED)
			result = send_patiently(push, shipment, err);
	}
	return result;
}

static int push_file(struct push *push, const struct invocation *invocation, struct error *err)
{
	if (every_ns || spool_path)
		return error_usage(
			err,
			"--every and --spool are for listening live: leave them out with a FILE");
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection = { 0 };
	int result = input_refuse_capture(invocation, err)
			     ?: input_open(invocation, invocation_argument(invocation, 0),
					   &recording, &selection, err);
	if (result < 0)
		return result;
	const struct model *model = recording_model(recording);
	push->origin = origin_of(&model->info, source_of_file(model, invocation, &selection));
	AUTO(pass_deinit) struct pass pass = pass_over(model, &selection);
	aggregator_observe(&push->aggregator, &pass, USUAL_INTERVAL_S);

	AUTO(recording_reader_cleanup) struct recording_reader *reader = NULL;
	AUTO(shipment_deinit) struct shipment shipment = { 0 };
	struct read_request request = { selection.since, selection.until, pass_event_sets(&pass) };
	result = recording_reader_open(recording, &request, &reader, err);
	for (struct event_batch events;
	     result == 0 && (result = recording_read(reader, &events, err)) > 0;) {
		pass_feed(&pass, &events);
		result = ship_batches(push, &shipment, err);
	}
	if (result == 0)
		pass_finish(&pass, selection.until);
	result = result ?: ship_batches(push, &shipment, err);
	result = result ?: send_patiently(push, &shipment, err);
	if (result == 0)
		terminal_line(stderr, "Pushed %s of %s to %s, in %s interval%s.",
			      DURATION(pass_duration(&pass)), push->origin.host, push->server.url,
			      COUNT(push->intervals), PLURAL(push->intervals));
	return result;
}

static int spool_batches(struct push *push, struct live *live, struct error *err)
{
	if (aggregator_has_batch(&push->aggregator))
		live_wait_for_names(live);
	for (struct batch batch; aggregator_take(&push->aggregator, &batch);) {
		int dropped = spool_add(&push->spool, &push->origin, &batch, err);
		batch_deinit(&batch);
		if (dropped < 0)
			return dropped;
		if (dropped)
			terminal_line(stderr,
				      "profctl: the spool is full: dropped the oldest %d batch%s",
				      dropped, dropped == 1 ? "" : "es");
		courier_notify(&push->courier);
	}
	return 0;
}

// Forgets what has ended, so that memory stays flat.
static int renew(struct push *push, struct live *live, struct pass *pass, int64_t time,
		 struct error *err)
{
	pass_cut(pass, time);
	live_wait_for_names(live);
	aggregator_settle(&push->aggregator);
	struct event_batch present;
	int result = live_renew(live, &present, err);
	if (result < 0)
		return result;
	pass_restart(pass, live_model(live));
	pass_feed(pass, &present);
	return 0;
}

// What was gathered before a failure is spooled all the same.
static int follow_input(struct push *push, struct live_input *input, struct selection *selection,
			struct error *err)
{
	struct live *live = live_input_stream(input);
	struct event_batch events;
	int result = live_input_read_first(input, &events, err);
	if (result <= 0)
		return result;

	selection->since = live_model(live)->info.start_time;
	push->origin =
		origin_of(&live_model(live)->info, (uint64_t)arc4random() << 32 | arc4random());
	AUTO_FREE char *lasting_host = strdup(push->origin.host);
	push->origin.host = lasting_host ?: "[unknown]";
	AUTO(pass_deinit) struct pass pass = pass_over(live_model(live), selection);
	aggregator_observe(&push->aggregator, &pass, every_ns / NS_PER_S ?: USUAL_INTERVAL_S);
	while (result > 0) {
		pass_feed(&pass, &events);
		result = spool_batches(push, live, err);
		if (result == 0 && live_has_outgrown(live) && live_can_renew(live))
			result = renew(push, live, &pass, events.time, err);
		result = result ?: live_input_read(input, LIVE_POLL_MS, &events, err);
	}
	selection->until = pass.model->info.end_time;
	pass_finish(&pass, selection->until);
	struct error later;
	int spooled = spool_batches(push, live, result < 0 ? &later : err);
	return result ?: spooled;
}

// Each destination has a folder of its own, so that nothing goes where it was not meant to.
static int open_spool(struct push *push, struct error *err)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	if (!spool_path && !state && !home)
		return error_usage(err, "HOME is not set: name a folder with --spool");
	text_buffer path = { 0 };
	if (spool_path)
		sql_add(&path, "%s", spool_path);
	else
		sql_add(&path, "%s%s/profilerd/spool-%016" PRIx64, state ?: home,
			state ? "" : "/.local/state",
			id_mix_text(id_mix_text(0, push->server.url), push->server.database));
	return spool_open(&push->spool, path.items, spool_bytes, err);
}

static int push_live(struct push *push, const struct invocation *given, struct error *err)
{
	if (every_ns && (every_ns % NS_PER_S || 3600 % (every_ns / NS_PER_S)))
		return error_usage(
			err, "--every takes whole seconds that divide an hour, such as 10s or 5m");
	struct invocation invocation = *given;
	invocation.frequency_hz = given->frequency_hz ?: USUAL_FREQUENCY_HZ;
	struct selection selection;
	// Waking up is much of what a pusher costs, and nothing is sent before its interval ends.
	const struct live_options unhurried = { .subscription.latency_ms = LIVE_POLL_MS };
	push->courier = (struct courier){ &push->sender, &push->spool };
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = input_select_live(given, &selection, err) ?: open_spool(push, err);
	result = result ?: live_input_prepare(&invocation, DEFAULT_FLAGS, &input, err);
	result = result ?: live_input_subscribe(input, unhurried, true, err);
	result = result ?: live_input_release(input, err) ?: courier_start(&push->courier, err);
	if (result < 0)
		return result;
	result = follow_input(push, input, &selection, err);
	struct error later;
	int finished = courier_finish(&push->courier, patience_ns, result < 0 ? &later : err);
	return result ?: finished ?: live_input_exit_status(input);
}

static int run_push(const struct invocation *invocation, struct error *err)
{
	if (cluster && (!sql_is_plain_name(cluster) ||
			strlen(cluster) >= sizeof((struct schema){ 0 }.cluster)))
		return error_usage(err,
				   "a cluster's name can hold up to 127 letters, digits, _ and -");
	AUTO(push_deinit) struct push push = { .aggregator.with_args = with_args };
	push.sender = (struct sender){ &push.server, cluster };
	int result = labels_check(&labels, err)
			     ?: server_connect(&push.server, &server_options, "--to", err);
	if (result < 0)
		return result;
	return invocation->arguments.count ? push_file(&push, invocation, err)
					   : push_live(&push, invocation, err);
}

const struct command push_command = {
	.name = "push",
	.summary = "send stacks and latencies to a fleet's ClickHouse",
	.synopsis = "--to URL [FILE] [OPTIONS] [-- COMMAND]",
	.description =
		"Sends a batch for each minute, by command and cgroup, and creates the tables if need be.\n"
		"Whatever is sent twice counts once. Without FILE it listens live, at 49 Hz unless -F says\n"
		"otherwise, and keeps batches on disk until they are delivered.\n",
	.examples =
		"profctl push --to http://db:8123 profile.db --label release=1.4\n"
		"sudo profctl push --to https://db:8443 --user profilerd --password-file password\n",
	.max_arguments = 1,
	.takes = TAKES_CAPTURE | TAKES_COMMAND | TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "to", 0, OPTION_TEXT, &server_options.url, "URL",
			  "ClickHouse's HTTP port" },
			SERVER_OPTIONS(server_options),
			{ "cluster", 0, OPTION_TEXT, &cluster, "NAME",
			  "create the tables on this cluster" },
			{ "host", 0, OPTION_TEXT, &host, "NAME",
			  "in place of the recorded host's name" },
			{ "label", 0, OPTION_TEXTS, &labels, "KEY=VALUE",
			  "for every row; can be repeated" },
			{ "with-args", 0, OPTION_FLAG, &with_args, NULL,
			  "include command lines, which can hold secrets" },
			{ "every", 0, OPTION_DURATION, &every_ns, "TIME",
			  "the length of an interval, live (default 1m)" },
			{ "spool", 0, OPTION_TEXT, &spool_path, "FOLDER",
			  "where batches wait; the default is in ~/.local/state/profilerd" },
			{ "spool-size", 0, OPTION_SIZE, &spool_bytes, "SIZE",
			  "past this the oldest batches are dropped (default 1G)" },
			{ "patience", 0, OPTION_DURATION, &patience_ns, "TIME",
			  "how long to keep trying before exiting (default 30s)" },
			{ 0 },
		},
	.run = run_push,
};

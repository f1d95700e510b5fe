// The engine's half: a bridge that decodes what the monitor sends, and asks it for the rest.
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/socket.h"
#include "kernel-bridge/darwin/decoder.h"
#include "kernel-bridge/darwin/link.h"
#include "kernel-bridge/darwin/survey.h"

#define RECEIVES_PER_RUN 16
#define FACTS_PER_RUN 65536
#define RETRY_SEND_NS NS_PER_MS

struct live {
	struct bridge bridge;
	struct kd_decoder decoder;

	ARRAY(struct kd_request) requests;
	size_t bytes_sent;
	uint8_t *input;
	size_t input_size;
	ARRAY(int) received_fds; // ahead of their messages
	ARRAY(struct bridge_opened) opened;
	bool monitor_is_gone;

	struct kd_trace_settings settings;
	// Until the trace is taken, whatever comes is left over from the last time.
	bool is_tracing;
	unsigned awaited_answers; // to KD_ASK_CONFIGURE
	int answer;
	struct error refusal;

	uint64_t last_ticket;
	unsigned awaited_echoes;
	int64_t snapshot_due;
};

static struct live *live_of(struct bridge *bridge)
{
	return CONTAINER_OF(bridge, struct live, bridge);
}

static void destroy(struct bridge *bridge)
{
	struct live *live = live_of(bridge);
	kd_decoder_deinit(&live->decoder);
	for (size_t i = 0; i < live->received_fds.count; i++)
		close(live->received_fds.items[i]);
	for (size_t i = 0; i < live->opened.count; i++)
		fd_cleanup(&live->opened.items[i].fd);
	free(live->received_fds.items);
	free(live->opened.items);
	free(live->requests.items);
	free(live->input);
	free(live);
}

static int ask(struct live *live, struct kd_request request)
{
	return ARRAY_PUSH(&live->requests, request);
}

// The echo makes the socket readable, and shows that all earlier requests have been answered.
static void ask_for_echo(struct live *live)
{
	live->awaited_echoes += ask(live, (struct kd_request){ KD_ASK_ECHO }) == 0;
}

static void ask_for_decoder(struct live *live)
{
	struct kd_decoder *decoder = &live->decoder;
	if (decoder->wants_survey)
		decoder->wants_survey = ask(live, (struct kd_request){ KD_ASK_SURVEY }) < 0;
	for (size_t i = 0; i < decoder->wants_regions.count; i++)
		ask(live, (struct kd_request){ KD_ASK_REGIONS, decoder->wants_regions.items[i] });
	decoder->wants_regions.count = 0;
}

static void send_requests(struct live *live)
{
	size_t size = live->requests.count * sizeof(struct kd_request);
	if (!size)
		return;
	ssize_t sent = socket_send(live->bridge.fd, (char *)live->requests.items + live->bytes_sent,
				   size - live->bytes_sent, -1);
	live->bytes_sent += (size_t)MAX(sent, 0);
	if (live->bytes_sent == size || (sent < 0 && sent != -EAGAIN))
		live->bytes_sent = live->requests.count = 0;
}

static void on_opened(struct live *live, const struct kd_message *message)
{
	struct bridge_opened opened = { message->value, -ENOENT };
	// Without a free descriptor here, the message comes alone.
	if (message->type == KD_SAY_OPENED && live->received_fds.count) {
		int *fds = live->received_fds.items;
		opened.fd = fds[0];
		memmove(fds, fds + 1, --live->received_fds.count * sizeof(*fds));
	}
	if (ARRAY_PUSH(&live->opened, opened) < 0)
		fd_cleanup(&opened.fd);
}

static void on_configured(struct live *live, const struct kd_message *message)
{
	live->answer = -(int)message->value;
	if (message->size == sizeof(live->refusal))
		memcpy(&live->refusal, message + 1, sizeof(live->refusal));
	live->awaited_answers--;
}

// Tells nothing, so it can run inside any call.
static void take_message(struct live *live, const struct kd_message *message)
{
	struct kd_decoder *decoder = &live->decoder;
	if (message->type == KD_SAY_CONFIGURED) {
		on_configured(live, message);
	} else if (message->type == KD_SAY_OPENED || message->type == KD_SAY_NOT_OPENED) {
		on_opened(live, message);
	} else if (message->type == KD_SAY_ECHO) {
		live->awaited_echoes--;
	} else if (live->is_tracing && message->type == KD_SAY_RECORDS) {
		kd_parser_take(&decoder->parser, (const void *)(message + 1),
			       message->size / sizeof(struct kd_record));
		kd_decoder_reach(decoder, (int64_t)message->value);
	} else if (live->is_tracing && message->type == KD_SAY_FINDING) {
		kd_parser_take_finding(&decoder->parser, message->value, message + 1,
				       message->size);
	} else if (live->is_tracing) {
		kd_decoder_sync(decoder, message->value);
	}
}

// Stops behind an answer that someone waits for. Returns whether it did.
static bool take_messages(struct live *live, bool until_answer)
{
	size_t used = 0;
	while (live->input_size - used >= sizeof(struct kd_message) &&
	       !(until_answer && !live->awaited_answers)) {
		const struct kd_message *message = (const void *)(live->input + used);
		size_t size = sizeof(*message) + ALIGN_UP((size_t)message->size, 8);
		if (live->input_size - used < size)
			break;
		take_message(live, message);
		used += size;
	}
	live->input_size -= used;
	if (used)
		memmove(live->input, live->input + used, live->input_size);
	return until_answer && !live->awaited_answers;
}

static bool receive(struct live *live)
{
	AUTO_CLOSE int fd = -1;
	ssize_t size = socket_receive(live->bridge.fd, live->input + live->input_size,
				      2 * KD_MESSAGE_MAX_SIZE - live->input_size, &fd);
	if (fd >= 0 && ARRAY_PUSH(&live->received_fds, fd) == 0)
		fd = -1;
	live->monitor_is_gone = size == 0 || size == -ECONNRESET;
	live->input_size += (size_t)MAX(size, 0);
	return size > 0;
}

// The one place where the engine waits: a subscriber must hear that another tool holds the trace.
static int await_answer(struct live *live, struct error *err)
{
	while (!take_messages(live, true) && !live->monitor_is_gone) {
		send_requests(live);
		poll(&(struct pollfd){ live->bridge.fd,
				       POLLIN | (live->requests.count ? POLLOUT : 0) },
		     1, -1);
		receive(live);
	}
	if (live->monitor_is_gone)
		return error_set(err, -EPIPE, "profilerd is stopping");
	ask_for_echo(live);
	send_requests(live);
	return live->answer ? error_set(err, live->answer, "%s", live->refusal.message) : 0;
}

static int set_demand(struct bridge *bridge, const struct bridge_demand *demand, struct error *err)
{
	struct live *live = live_of(bridge);
	struct kd_trace_settings settings = { demand->flags, demand->sample_period_ns };
	if (settings.flags != live->settings.flags ||
	    settings.sample_period_ns != live->settings.sample_period_ns) {
		if (ask(live, (struct kd_request){ KD_ASK_CONFIGURE, .settings = settings }) < 0)
			return error_no_memory(err);
		live->awaited_answers++;
		int result = settings.flags ? await_answer(live, err) : 0;
		if (result < 0)
			return result;
		live->settings = settings;
	}
	live->is_tracing = settings.flags;
	if (live->is_tracing)
		kd_decoder_want(&live->decoder, demand);
	else
		kd_decoder_clear(&live->decoder);
	live->snapshot_due = MIN(live->snapshot_due, clock_now_ns() + demand->snapshot_period_ns);
	ask_for_decoder(live);
	send_requests(live);
	return 0;
}

// What it needs is asked for with the next run or sync, which are never far off.
static void want_team(struct bridge *bridge, const struct team *team, uint32_t flags)
{
	kd_decoder_want_team(&live_of(bridge)->decoder, team, flags);
}

static uint64_t sync_live(struct bridge *bridge)
{
	struct live *live = live_of(bridge);
	ask_for_decoder(live);
	ask(live, (struct kd_request){ KD_ASK_SYNC, .ticket = ++live->last_ticket });
	send_requests(live);
	return live->last_ticket;
}

static int open_file(struct bridge *bridge, uint32_t number, const struct bridge_user *user,
		     uint64_t ticket)
{
	struct live *live = live_of(bridge);
	const struct kd_file *file = kd_decoder_find_file(&live->decoder, number);
	if (!file || !file->address || user)
		return -ENOENT;
	int result = ask(live, (struct kd_request){ KD_ASK_OPEN, file->pid, ticket, file->address,
						    file->inode });
	send_requests(live);
	return result;
}

static void ask_for_snapshots(struct live *live, int64_t now)
{
	const struct kd_decoder *decoder = &live->decoder;
	if (!(decoder->flags & PROFILERD_SNAPSHOT_EVENTS) || now < live->snapshot_due ||
	    live->awaited_echoes)
		return;
	bool is_late = now - live->snapshot_due > decoder->snapshot_period_ns / 2;
	live->snapshot_due = (is_late ? now : live->snapshot_due) + decoder->snapshot_period_ns;
	const struct team *team;
	if (decoder->flags_everywhere & PROFILERD_SNAPSHOT_EVENTS)
		ask(live, (struct kd_request){ KD_ASK_SNAPSHOTS, KD_EVERY_PROCESS });
	else
		TAILQ_FOREACH(team, &decoder->keeper.census.teams, in_census)
			if (kd_team_is_wanted(decoder, team, PROFILERD_SNAPSHOT_EVENTS))
				ask(live,
				    (struct kd_request){ KD_ASK_SNAPSHOTS, kd_team_of(team)->pid });
	ask_for_echo(live);
}

// While the trace runs, the monitor says something every few milliseconds.
static int64_t run(struct bridge *bridge)
{
	struct live *live = live_of(bridge);
	struct kd_decoder *decoder = &live->decoder;
	take_messages(live, false);
	for (int i = 0;
	     i < RECEIVES_PER_RUN &&
	     kd_facts_count(&decoder->parser.facts) <= KD_MAX_WAITING_FACTS && receive(live);
	     i++)
		take_messages(live, false);

	for (size_t i = 0; i < live->opened.count; i++)
		CENSUS_TELL(&decoder->keeper, FILE_OPENED, .opened = &live->opened.items[i]);
	live->opened.count = 0;
	bool has_more = live->is_tracing && kd_decoder_tell(decoder, FACTS_PER_RUN);
	bridge->counters = (struct bridge_counters){ decoder->lost, decoder->parser.late };

	int64_t now = clock_now_ns();
	ask_for_decoder(live);
	ask_for_snapshots(live, now);
	send_requests(live);
	return has_more ? now : live->requests.count ? now + RETRY_SEND_NS : INT64_MAX;
}

int kd_live_create(struct bridge **bridge_ret, const struct kd_system *system,
		   const struct bridge_config *config, struct error *err)
{
	static const struct bridge_operations operations = {
		destroy,   set_demand, want_team, kd_read_no_sleepers,
		sync_live, run,	       open_file, kd_find_no_cgroup,
	};
	int32_t cpu_count = 0;
	int result = system->get("hw.logicalcpu_max", &cpu_count, sizeof(cpu_count));
	if (result < 0)
		return error_system(err, result, "cannot count the CPUs");
	int socket = config->monitor_socket;
	setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &(int){ KD_SOCKET_BUFFER_SIZE }, sizeof(int));
	if (fcntl(socket, F_SETFL, O_NONBLOCK) < 0)
		return error_errno(err, "cannot prepare the monitor's socket");

	struct live *live = calloc(1, sizeof(*live));
	if (!live)
		return error_no_memory(err);
	live->bridge = (struct bridge){ &operations, &live->decoder.keeper.census, socket,
					.cannot_tell_owners = true };
	struct kd_decoder_config decoding = { config->sink, system->timebase(),
					      CLAMP(cpu_count, 1, KD_MAX_CPUS), config->max_threads,
					      config->max_images_per_team };
	if (kd_decoder_init(&live->decoder, &decoding) < 0 ||
	    !(live->input = malloc(2 * KD_MESSAGE_MAX_SIZE))) {
		destroy(&live->bridge);
		return error_no_memory(err);
	}
	*bridge_ret = &live->bridge;
	return 0;
}

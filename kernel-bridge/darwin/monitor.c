// The root half: it holds the trace, drains it, and asks the system what the engine wants to know.
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/socket.h"
#include "base/thread.h"
#include "kernel-bridge/darwin/link.h"
#include "kernel-bridge/darwin/survey.h"

// The trace has no descriptor to wait on. This is far too soon for its buffer to fill, and soon
// enough to find the arguments of most processes.
#define DRAIN_EVERY_MS 10
#define READS_PER_DRAIN 128 // twice the buffer
#define FINDINGS_PER_SEND (64 * KIB)
#define MAX_OPENERS 32

// A process has one monitor, and the handler of its exit must find it.
static struct {
	int socket;
	const struct kd_system *system;

	pthread_mutex_t trace_lock; // guards the next two
	struct kd_trace trace;
	bool is_exiting;

	pthread_mutex_t send_lock; // guards the socket's output and `openers`
	int openers;

	struct kd_survey survey;
	ARRAY(uint8_t) findings;
	bool read_has_failed;
	struct kd_record records[KD_RECORDS_PER_MESSAGE];
} monitor = { .trace_lock = PTHREAD_MUTEX_INITIALIZER, .send_lock = PTHREAD_MUTEX_INITIALIZER };

// If the engine has gone, the next receive tells.
static void send_all(const void *bytes, size_t size, int fd)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = socket_send(monitor.socket, (const char *)bytes + done, size - done,
					   done ? -1 : fd);
		// macOS does not wait for room when a descriptor is to be sent.
		if (sent == -EMSGSIZE)
			poll(NULL, 0, 1);
		else if (sent < 0)
			return;
		else
			done += (size_t)sent;
	}
}

static void send_message(struct kd_message message, const void *payload, int fd)
{
	pthread_mutex_lock(&monitor.send_lock);
	send_all(&message, sizeof(message), fd);
	send_all(payload, message.size, -1);
	pthread_mutex_unlock(&monitor.send_lock);
}

static void send_findings(void)
{
	pthread_mutex_lock(&monitor.send_lock);
	send_all(monitor.findings.items, TAKE(monitor.findings.count, 0), -1);
	pthread_mutex_unlock(&monitor.send_lock);
}

static void on_found(void *context, enum kd_finding_type type, const void *finding, size_t size)
{
	struct kd_message message = { KD_SAY_FINDING, (uint32_t)size, type };
	size_t room = sizeof(message) + ALIGN_UP(size, 8);
	if (ARRAY_RESERVE(&monitor.findings, monitor.findings.count + room) < 0)
		return;
	uint8_t *place = memset(monitor.findings.items + monitor.findings.count, 0, room);
	memcpy(place, &message, sizeof(message));
	if (size)
		memcpy(place + sizeof(message), finding, size);
	monitor.findings.count += room;
	if (monitor.findings.count >= FINDINGS_PER_SEND)
		send_findings();
}

// A trace that cannot be read has a gap.
static size_t read_records(void)
{
	pthread_mutex_lock(&monitor.trace_lock);
	ssize_t count = kd_trace_read(&monitor.trace, monitor.records, KD_RECORDS_PER_MESSAGE);
	pthread_mutex_unlock(&monitor.trace_lock);
	if (TAKE(monitor.read_has_failed, count < 0) || count >= 0)
		return (size_t)MAX(count, 0);
	monitor.records[0] = (struct kd_record){ monitor.system->ticks(), .id = KD_EVENTS_LOST };
	return 1;
}

static bool is_tracing(void)
{
	pthread_mutex_lock(&monitor.trace_lock);
	bool is_held = monitor.trace.settings.flags;
	pthread_mutex_unlock(&monitor.trace_lock);
	return is_held;
}

static void drain(void)
{
	size_t count = KD_RECORDS_PER_MESSAGE;
	for (int i = 0; i < READS_PER_DRAIN && count == KD_RECORDS_PER_MESSAGE && is_tracing();
	     i++) {
		int64_t time = kd_ticks_to_ns(monitor.system->timebase(), monitor.system->ticks());
		count = read_records();
		// Only the kernel can write this record.
		for (size_t at = 0; at < count; at++)
			if (monitor.records[at].id == KD_EXEC)
				kd_survey_program(&monitor.survey,
						  (int32_t)monitor.records[at].args[0]);
		send_findings();
		send_message((struct kd_message){ KD_SAY_RECORDS, count * sizeof(struct kd_record),
						  count < KD_RECORDS_PER_MESSAGE ? time : 0 },
			     monitor.records, -1);
	}
}

static void configure(struct kd_trace_settings settings)
{
	struct error err = { "" };
	pthread_mutex_lock(&monitor.trace_lock);
	int result = monitor.is_exiting ? error_set(&err, -ECANCELED, "profilerd is stopping")
					: kd_trace_configure(&monitor.trace, settings, &err);
	pthread_mutex_unlock(&monitor.trace_lock);
	send_message((struct kd_message){ KD_SAY_CONFIGURED, result ? sizeof(err) : 0, -result },
		     &err, -1);
}

// The trace would outlive this process, and go on costing every other.
static void release_for_good(void)
{
	pthread_mutex_lock(&monitor.trace_lock);
	monitor.is_exiting = true;
	kd_trace_release(&monitor.trace);
	pthread_mutex_unlock(&monitor.trace_lock);
}

static bool count_opener(int change)
{
	pthread_mutex_lock(&monitor.send_lock);
	bool has_room = monitor.openers + change <= MAX_OPENERS;
	monitor.openers += has_room ? change : 0;
	pthread_mutex_unlock(&monitor.send_lock);
	return has_room;
}

static void answer_open(uint64_t ticket, int fd)
{
	send_message((struct kd_message){ fd < 0 ? KD_SAY_NOT_OPENED : KD_SAY_OPENED, 0, ticket },
		     NULL, fd);
}

static void *open_file(void *argument)
{
	AUTO_FREE struct kd_request *request = argument;
	AUTO_CLOSE int fd =
		kd_open_mapped_file(monitor.system, request->pid, request->address, request->inode);
	answer_open(request->ticket, fd);
	count_opener(-1);
	return NULL;
}

// A file system can hang, and must not stop the draining.
static void start_opening(const struct kd_request *request)
{
	AUTO_FREE struct kd_request *copy = malloc(sizeof(*copy));
	if (copy && count_opener(1)) {
		pthread_t thread;
		struct error unused;
		*copy = *request;
		if (thread_start(&thread, "opening", open_file, copy, &unused) == 0) {
			copy = NULL;
			pthread_detach(thread);
			return;
		}
		count_opener(-1);
	}
	answer_open(request->ticket, -1);
}

static void answer(const struct kd_request *request)
{
	switch (request->type) {
	case KD_ASK_CONFIGURE:
		configure(request->settings);
		break;
	case KD_ASK_SURVEY:
		drain();
		kd_survey_system(&monitor.survey);
		break;
	case KD_ASK_REGIONS:
		drain();
		kd_survey_regions(&monitor.survey, request->pid);
		break;
	case KD_ASK_SNAPSHOTS:
		kd_survey_snapshots(&monitor.survey, request->pid);
		break;
	case KD_ASK_ECHO:
		send_message((struct kd_message){ KD_SAY_ECHO }, NULL, -1);
		break;
	case KD_ASK_SYNC:
		drain();
		send_message((struct kd_message){ KD_SAY_SYNCED, 0, request->ticket }, NULL, -1);
		break;
	case KD_ASK_OPEN:
		start_opening(request);
		break;
	}
	send_findings();
}

static bool has_request(int timeout_ms)
{
	return poll(&(struct pollfd){ monitor.socket, POLLIN }, 1, timeout_ms) > 0;
}

// Requests that come together, as those of one round of snapshots do, have no records between them.
static bool answer_requests(void)
{
	struct kd_request request;
	do {
		if (recv(monitor.socket, &request, sizeof(request), MSG_WAITALL) != sizeof(request))
			return false;
		answer(&request);
	} while (has_request(0));
	return true;
}

void kd_monitor(int socket, const struct kd_system *system)
{
	monitor.socket = socket;
	monitor.system = monitor.trace.system = system;
	monitor.survey = (struct kd_survey){ system, on_found };
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){ KD_SOCKET_BUFFER_SIZE }, sizeof(int));
	if (atexit(release_for_good) != 0)
		return;
	for (bool is_open = true; is_open;) {
		bool is_asked = has_request(is_tracing() ? DRAIN_EVERY_MS : -1);
		drain();
		is_open = !is_asked || answer_requests();
	}
	release_for_good();
}

#include "daemon/connection.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/platform.h"
#include "base/socket.h"
#include "daemon/timer.h"

#define READ_SIZE (4 * KIB)
#define KEPT_OUTPUT_SIZE (256 * KIB)

int connection_init(struct connection *connection, int socket, struct event_base *loop,
		    event_callback_fn turn, void *context)
{
	*connection = (struct connection){
		.socket = socket,
		.readable = event_new(loop, socket, EV_READ | EV_PERSIST, turn, context),
		.writable = event_new(loop, socket, EV_WRITE, turn, context),
		.timer = evtimer_new(loop, turn, context),
		.waker = evtimer_new(loop, turn, context),
		.passed_fd = -1,
	};
	message_writer_init(&connection->output);
	bool is_whole = connection->readable && connection->writable && connection->timer &&
			connection->waker;
	return is_whole && event_add(connection->readable, NULL) == 0 ? 0 : -ENOMEM;
}

void connection_deinit(struct connection *connection)
{
	event_cleanup(&connection->readable);
	event_cleanup(&connection->writable);
	event_cleanup(&connection->timer);
	event_cleanup(&connection->waker);
	fd_cleanup(&connection->socket);
	fd_cleanup(&connection->passed_fd);
	message_writer_deinit(&connection->output);
	free(connection->input.items);
}

static void discard_consumed(struct connection *connection)
{
	connection->input.count -= connection->consumed;
	if (connection->input.count && connection->consumed)
		memmove(connection->input.items, connection->input.items + connection->consumed,
			connection->input.count);
	connection->consumed = 0;
	if (!connection->input.count && connection->input.capacity > READ_SIZE) {
		free(TAKE_PTR(connection->input.items));
		connection->input.capacity = 0;
	}
}

void connection_read(struct connection *connection)
{
	discard_consumed(connection);
	size_t count = connection->input.count;
	ssize_t size = -1;
	errno = ENOMEM;
	// A plain read discards any descriptors that a client sends.
	if (ARRAY_RESERVE(&connection->input, count + READ_SIZE) == 0)
		size = read(connection->socket, connection->input.items + count,
			    connection->input.capacity - count);
	if (size > 0) {
		connection->input.count += (size_t)size;
		connection->needs_input = false;
	} else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
		connection->input_has_ended = true;
	}
}

int connection_find_request(struct connection *connection, const struct config *config,
			    struct error *err)
{
	size_t size = connection->input.count - connection->consumed;
	if (!size) {
		discard_consumed(connection);
		return -EAGAIN;
	}
	int result = message_scan(&connection->scan, connection->input.items + connection->consumed,
				  size, (size_t)config->max_request_size, err);
	connection->needs_input = result == -EAGAIN;
	if (result != -EAGAIN) {
		connection->request_deadline = 0;
		return result;
	}
	int64_t now = clock_now_ns();
	if (!connection->request_deadline)
		connection->request_deadline = now + config->request_timeout_ms * NS_PER_MS;
	if (now >= connection->request_deadline)
		return error_set(err, -EDQUOT, "the request was not complete within %g s",
				 (double)config->request_timeout_ms / 1000);
	return -EAGAIN;
}

int connection_take_request(struct connection *connection, struct message *request_ret,
			    struct error *err)
{
	const char *bytes = connection->input.items + connection->consumed;
	size_t size = connection->scan.size;
	connection->consumed += size;
	connection->scan = (struct message_scan){ 0 };
	return message_parse(request_ret, bytes, size, err);
}

// The kernel limits the descriptors that one sender has in flight, to whomever, so each peer gets
// one at a time. No event tells when a peer has read, so we look again, less and less often.
static bool peer_holds_descriptor(struct connection *connection)
{
	if (connection->peer_has_descriptor)
		connection->peer_has_descriptor = platform_socket_has_unread(connection->socket);
	return connection->peer_has_descriptor;
}

static int retry_later(struct connection *connection)
{
	connection->retry_ns = CLAMP(2 * connection->retry_ns, NS_PER_MS / 4, NS_PER_S / 2);
	return -EAGAIN;
}

int connection_flush(struct connection *connection)
{
	msgpack_sbuffer *output = &connection->output.buffer;
	if (connection->output.failed)
		return -ENOMEM;
	if (!output->size)
		return 0;
	if (peer_holds_descriptor(connection) && connection->passed_fd >= 0)
		return retry_later(connection);
	ssize_t sent = socket_send(connection->socket, output->data + connection->sent,
				   output->size - connection->sent, connection->passed_fd);
	if (sent == -ETOOMANYREFS)
		return retry_later(connection);
	connection->retry_ns = 0;
	if (sent < 0)
		return (int)sent;

	connection->peer_has_descriptor |= connection->passed_fd >= 0;
	fd_cleanup(&connection->passed_fd);
	connection->sent += (size_t)sent;
	if (connection->sent < output->size)
		return -EAGAIN;
	connection->sent = output->size = 0;
	if (output->alloc > KEPT_OUTPUT_SIZE)
		message_writer_deinit(&connection->output);
	return 0;
}

int connection_shut(struct connection *connection)
{
	shutdown(connection->socket, SHUT_RDWR);
	connection->input_has_ended = true;
	fd_cleanup(&connection->passed_fd);
	message_writer_deinit(&connection->output);
	// Until the peer has read or closed, the connection still counts against its quota.
	return peer_holds_descriptor(connection) ? retry_later(connection) : 0;
}

bool connection_is_abandoned(const struct connection *connection)
{
	struct pollfd socket = { .fd = connection->socket };
	return connection->input_has_ended && poll(&socket, 1, 0) == 1;
}

void connection_rest(struct connection *connection, bool has_more)
{
	bool has_output = connection->output.buffer.size;
	bool has_input = connection->input.count > connection->consumed;
	if (!connection->input_has_ended && (!has_input || connection->needs_input))
		event_add(connection->readable, NULL);
	else
		event_del(connection->readable);
	if (has_more || (has_output && !connection->retry_ns))
		event_add(connection->writable, NULL);

	int64_t time = INT64_MAX;
	if (connection->retry_ns)
		time = clock_now_ns() + connection->retry_ns;
	else if (connection->request_deadline && !has_output && !has_more)
		time = connection->request_deadline;
	timer_set(connection->timer, time);
}

#include "client/lib/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/platform.h"
#include "base/socket.h"
#include "protocol/message_scan.h"

#define REPLY_MAX_SIZE (64 * MIB)
#define RECEIVE_SIZE (4 * KIB)

void channel_init(struct channel *channel)
{
	*channel = (struct channel){ .socket = -1, .passed_fd = -1 };
	message_writer_init(&channel->request);
}

void channel_deinit(struct channel *channel)
{
	fd_cleanup(&channel->socket);
	fd_cleanup(&channel->passed_fd);
	message_writer_deinit(&channel->request);
	message_deinit(&channel->reply);
	free(channel->input.items);
}

static int explain_connect_failure(int code, const char *path, struct error *err)
{
	if (code == -ENOENT || code == -ECONNREFUSED)
		return error_set(err, -ECONNREFUSED,
				 "no profilerd listens on %s\n"
				 "  run profctl as root, which starts one, or start the service:\n"
				 "  %s",
				 path, platform_service_command);
	if (code == -EACCES)
		return error_set(err, code, "permission to connect to %s is denied\n  run as root",
				 path);
	return error_system(err, code, "cannot connect to %s", path);
}

int channel_connect(struct channel *channel, const char *path, struct error *err)
{
	struct sockaddr_un address;
	int result = socket_address(path, &address, err);
	if (result < 0)
		return result;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return explain_connect_failure(-errno, path, err);

	struct peer peer;
	result = platform_peer(fd, &peer);
	if (result < 0)
		return error_system(err, result, "cannot tell who listens on %s", path);
	if (peer.uid != 0)
		return error_set(err, -EPERM,
				 "%s belongs to a process of user %u, not to root's profilerd",
				 path, (unsigned)peer.uid);

	channel_adopt(channel, TAKE_FD(fd));
	return 0;
}

void channel_adopt(struct channel *channel, int socket)
{
	channel_deinit(channel);
	channel_init(channel);
	channel->socket = socket;
}

struct message_map channel_begin(struct channel *channel, const char *op)
{
	msgpack_sbuffer_clear(&channel->request.buffer);
	channel->request.failed = false;
	struct message_map request = message_begin_map(&channel->request);
	message_put_string(request, "op", op);
	return request;
}

int channel_send(struct channel *channel, struct error *err)
{
	if (channel->socket < 0)
		return error_set(err, -ENOTCONN, "not connected to profilerd");
	if (channel->request.failed)
		return error_no_memory(err);
	const msgpack_sbuffer *request = &channel->request.buffer;
	for (size_t done = 0; done < request->size;) {
		ssize_t sent = socket_send(channel->socket, request->data + done,
					   request->size - done, -1);
		// A daemon that hung up may have said why: the next receive reports either.
		if (sent == -EPIPE || sent == -ECONNRESET)
			break;
		if (sent < 0)
			return error_system(err, (int)sent, "cannot write to profilerd");
		done += (size_t)sent;
	}
	return 0;
}

static int receive_more(struct channel *channel, int timeout_ms, struct error *err)
{
	int ready =
		poll(&(struct pollfd){ .fd = channel->socket, .events = POLLIN }, 1, timeout_ms);
	if (ready < 0)
		return error_errno(err, "cannot wait for profilerd");
	if (ready == 0)
		return error_set(err, -EAGAIN, "no events came in time");

	if (ARRAY_RESERVE(&channel->input, channel->input.count + RECEIVE_SIZE) < 0)
		return error_no_memory(err);
	ssize_t received =
		socket_receive(channel->socket, channel->input.items + channel->input.count,
			       RECEIVE_SIZE, &channel->passed_fd);
	if (received == 0 || received == -ECONNRESET)
		return error_set(err, -ECONNRESET, "profilerd closed the connection");
	if (received < 0)
		return error_system(err, (int)received, "cannot read from profilerd");
	channel->input.count += (size_t)received;
	return 0;
}

int channel_receive(struct channel *channel, int timeout_ms, struct error *err)
{
	message_deinit(&channel->reply);
	if (channel->reply_size) {
		channel->input.count -= channel->reply_size;
		memmove(channel->input.items, channel->input.items + channel->reply_size,
			channel->input.count);
		channel->reply_size = 0;
	}

	struct message_scan scan = { 0 };
	int result;
	while ((result = message_scan(&scan, channel->input.items, channel->input.count,
				      REPLY_MAX_SIZE, err)) == -EAGAIN)
		if ((result = receive_more(channel, timeout_ms, err)) < 0)
			return result;
	if (result < 0)
		return error_set(err, -EPROTO, "profilerd's reply is unreadable: %s", err->message);
	channel->reply_size = scan.size;
	return message_parse(&channel->reply, channel->input.items, scan.size, err);
}

int channel_check_reply(const struct channel *channel, struct error *err)
{
	struct verdict {
		bool ok;
		const char *code, *error;
	} verdict = { .code = "", .error = "profilerd refused without a reason" };
	static const struct message_field fields[] = {
		MESSAGE_FIELD("ok", BOOL, struct verdict, ok),
		MESSAGE_FIELD("code", STRING, struct verdict, code),
		MESSAGE_FIELD("error", STRING, struct verdict, error),
		{ 0 },
	};
	int result = message_get_struct(&channel->reply, fields, &verdict, err);
	if (result < 0 || verdict.ok)
		return result;
	return error_set(err, message_code_from_name(verdict.code), "%s", verdict.error);
}

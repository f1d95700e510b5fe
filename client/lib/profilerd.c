#include "client/lib/profilerd.h"

#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/platform.h"
#include "client/lib/channel.h"
#include "protocol/ring.h"

struct profilerd {
	struct channel channel;
	struct error error;

	struct profilerd_subscription subscription;
	struct message subscribe_reply; // holds the subscription's strings
	void *ring;
	enum {
		BATCH_HELD, // by the caller, or none has been asked for yet
		BATCH_ASKED,
		BATCH_ARRIVED, // while we waited for another reply
	} batch_state;
	struct next_buffer_reply batch;

	struct profilerd_status status;
	ARRAY(struct profilerd_subscription) listed;
};

struct profilerd *profilerd_create(void)
{
	struct profilerd *connection = calloc(1, sizeof(*connection));
	if (connection)
		channel_init(&connection->channel);
	return connection;
}

static void forget_subscription(struct profilerd *connection)
{
	if (connection->ring)
		munmap(TAKE_PTR(connection->ring), connection->subscription.buffer_size);
	message_deinit(&connection->subscribe_reply);
	connection->batch_state = BATCH_HELD;
	connection->batch = (struct next_buffer_reply){ 0 };
}

void profilerd_destroy(struct profilerd *connection)
{
	if (!connection)
		return;
	forget_subscription(connection);
	channel_deinit(&connection->channel);
	free(connection->listed.items);
	free(connection);
}

const char *profilerd_error(const struct profilerd *connection)
{
	return connection->error.message;
}

const char *profilerd_socket_path(const char *path)
{
	const char *from_environment = getenv("PROFILERD_SOCKET");
	if (path)
		return path;
	return from_environment && *from_environment ? from_environment : platform_socket_path;
}

int profilerd_connect(struct profilerd *connection, const char *path)
{
	forget_subscription(connection);
	return channel_connect(&connection->channel, profilerd_socket_path(path),
			       &connection->error);
}

void profilerd_adopt(struct profilerd *connection, int socket)
{
	forget_subscription(connection);
	channel_adopt(&connection->channel, socket);
}

int profilerd_fd(const struct profilerd *connection)
{
	return connection->channel.socket;
}

static int read_reply(struct profilerd *connection, const struct message_field *fields,
		      void *structure)
{
	return channel_check_reply(&connection->channel, &connection->error)
		       ?: message_get_struct(&connection->channel.reply, fields, structure,
					     &connection->error);
}

static int accept_batch(struct profilerd *connection)
{
	connection->batch = (struct next_buffer_reply){ 0 };
	int result = read_reply(connection, next_buffer_fields, &connection->batch);
	connection->batch_state = result < 0 ? BATCH_HELD : BATCH_ARRIVED;
	return result;
}

// Sends the request and waits for its reply. The daemon answers a waiting next_buffer first.
static int call(struct profilerd *connection)
{
	int result = channel_send(&connection->channel, &connection->error);
	while (result == 0 || result == -EINTR) {
		result = channel_receive(&connection->channel, -1, &connection->error);
		if (result == 0 && connection->batch_state != BATCH_ASKED)
			return channel_check_reply(&connection->channel, &connection->error);
		if (result == 0)
			result = accept_batch(connection);
	}
	return result;
}

static int take_descriptor(struct profilerd *connection)
{
	if (connection->channel.passed_fd < 0)
		return error_set(&connection->error, -EMFILE,
				 "profilerd's descriptor did not arrive: too many files are open");
	return TAKE_FD(connection->channel.passed_fd);
}

int profilerd_subscribe(struct profilerd *connection, const struct profilerd_options *options,
			const struct profilerd_subscription **subscription_ret)
{
	struct profilerd_options known = { 0 };
	memcpy(&known, options, MIN(options->size, sizeof(known)));
	if (options->size < offsetof(struct profilerd_options, interval_us))
		return error_set(&connection->error, -EINVAL,
				 "set options.size to sizeof(options)");
	if (!known.pid_count)
		known.pids = NULL;

	message_put_struct(channel_begin(&connection->channel, "subscribe"), options_fields, &known,
			   true);
	int result =
		call(connection)
			?: read_reply(connection, subscription_fields, &connection->subscription);
	if (result < 0)
		return result;
	connection->subscribe_reply.zone = TAKE_PTR(connection->channel.reply.zone);

	AUTO_CLOSE int fd = take_descriptor(connection);
	if (fd < 0)
		return fd;
	void *ring = mmap(NULL, connection->subscription.buffer_size, PROT_READ, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return error_errno(&connection->error, "cannot map the ring");
	connection->ring = ring;
	if (subscription_ret)
		*subscription_ret = &connection->subscription;
	return profilerd_release(connection);
}

int profilerd_release(struct profilerd *connection)
{
	if (!connection->ring)
		return error_set(&connection->error, -EINVAL, "the connection has no subscription");
	if (connection->batch_state != BATCH_HELD)
		return 0;
	message_put_uint(channel_begin(&connection->channel, "next_buffer"), "bytes_read",
			 connection->batch.size);
	int result = channel_send(&connection->channel, &connection->error);
	if (result == 0)
		connection->batch_state = BATCH_ASKED;
	return result;
}

int profilerd_read(struct profilerd *connection, int timeout_ms, struct profilerd_batch *batch_ret)
{
	int result = profilerd_release(connection);
	if (result == 0 && connection->batch_state == BATCH_ASKED)
		result = channel_receive(&connection->channel, timeout_ms, &connection->error)
				 ?: accept_batch(connection);
	if (result < 0)
		return result;

	const struct next_buffer_reply *batch = &connection->batch;
	connection->batch_state = BATCH_HELD;
	*batch_ret = (struct profilerd_batch){ .dropped = batch->dropped, .end = batch->end };
	if (!ring_events(connection->ring, connection->subscription.buffer_size, batch->start,
			 batch->size, &batch_ret->events))
		return error_set(&connection->error, -EPROTO,
				 "profilerd named bytes outside the ring");
	return 0;
}

int profilerd_stop(struct profilerd *connection, uint64_t id)
{
	message_put_uint(channel_begin(&connection->channel, "stop"), "id", id);
	return call(connection);
}

int profilerd_status(struct profilerd *connection, const struct profilerd_status **status_ret)
{
	channel_begin(&connection->channel, "status");
	connection->listed.count = 0;
	int result = call(connection) ?: read_reply(connection, status_fields, &connection->status);
	if (result < 0)
		return result;

	const struct message *reply = &connection->channel.reply;
	const msgpack_object *list = message_find(reply, "subscriptions");
	for (size_t i = 0; list && list->type == MSGPACK_OBJECT_ARRAY && i < list->via.array.size;
	     i++) {
		struct message entry = { reply->zone, list->via.array.ptr[i] };
		struct profilerd_subscription listed = { .name = "", .label = "", .scope = "" };
		result = message_get_struct(&entry, subscription_fields, &listed,
					    &connection->error);
		if (result < 0)
			return result;
		if (ARRAY_PUSH(&connection->listed, listed) < 0)
			return error_no_memory(&connection->error);
	}
	connection->status.subscription_count = connection->listed.count;
	*status_ret = &connection->status;
	return 0;
}

const struct profilerd_subscription *
profilerd_status_subscription(const struct profilerd *connection, size_t index)
{
	return index < connection->listed.count ? &connection->listed.items[index] : NULL;
}

static int open_by(struct profilerd *connection, const char *key, uint32_t number)
{
	message_put_uint(channel_begin(&connection->channel, "open_image"), key, number);
	return call(connection) ?: take_descriptor(connection);
}

int profilerd_open_image(struct profilerd *connection, int32_t image)
{
	return open_by(connection, "image", (uint32_t)image);
}

int profilerd_open_file(struct profilerd *connection, uint32_t file)
{
	return open_by(connection, "file", file);
}

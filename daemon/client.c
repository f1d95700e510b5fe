#include "daemon/client.h"

#include <assert.h>

#include "base/platform.h"
#include "daemon/requests.h"
#include "daemon/server.h"
#include "daemon/timer.h"
#include "daemon/transport.h"

// A client that sends or reads without pause must not keep the loop to itself.
#define STEPS_PER_TURN 8

struct message_map reply_begin(struct message_writer *writer)
{
	struct message_map reply = message_begin_map(writer);
	message_put_bool(reply, "ok", true);
	return reply;
}

void reply_refuse(struct message_writer *writer, int code, const char *reason)
{
	struct message_map reply = message_begin_map(writer);
	message_put_bool(reply, "ok", false);
	message_put_string(reply, "code", message_code_name(code));
	message_put_string(reply, "error", reason);
}

static void drop_subscription(struct client *client)
{
	if (!client->subscription)
		return;
	hub_remove(&client->server->hub, client->subscription);
	subscription_destroy(TAKE_PTR(client->subscription));
	platform_trim_memory();
}

static void begin_closing(struct client *client)
{
	if (client->state == CLIENT_OPENING_FILE)
		hub_cancel_open(&client->server->hub, &client->file_request);
	drop_subscription(client);
	client->state = CLIENT_CLOSING;
}

void client_destroy(struct client *client)
{
	begin_closing(client);
	connection_deinit(&client->connection);
	server_remove_client(client->server, client);
	free(client);
}

static bool finish_subscribing(struct client *client)
{
	struct subscription *subscription = client->subscription;
	struct connection *connection = &client->connection;
	assert(subscription);
	if (subscription->state < SUBSCRIPTION_RUNNING)
		return false;
	client->state = CLIENT_READY;
	if (subscription->state == SUBSCRIPTION_FAILED) {
		reply_refuse(&connection->output, subscription->failure,
			     subscription->reason.message);
		drop_subscription(client);
		return true;
	}
	struct message_map reply = reply_begin(&connection->output);
	message_put_uint(reply, "version", PROFILERD_PROTOCOL_VERSION);
	subscription_describe(subscription, reply);
	connection->passed_fd = TAKE_FD(subscription->ring_fd);
	return true;
}

static bool finish_opening(struct client *client)
{
	if (!client->file_request.is_done)
		return false;
	client->state = CLIENT_READY;
	int fd = TAKE_FD(client->file_request.fd);
	if (fd < 0) {
		struct error err;
		int code = requests_explain_open_failure(fd, &err);
		reply_refuse(&client->connection.output, code, err.message);
	} else {
		reply_begin(&client->connection.output);
		client->connection.passed_fd = fd;
	}
	return true;
}

static void send_batch(struct client *client)
{
	struct next_buffer_reply batch = transport_take_batch(client->subscription, clock_now_ns());
	struct message_map reply = reply_begin(&client->connection.output);
	message_put_uint(reply, "start", batch.start);
	message_put_uint(reply, "size", batch.size);
	message_put_uint(reply, "dropped", batch.dropped);
	if (batch.end)
		message_put_bool(reply, "end", true);
}

static bool send_events(struct client *client)
{
	struct subscription *subscription = client->subscription;
	if (!subscription)
		return false;
	if (!transport_is_due(subscription, clock_now_ns())) {
		hub_wake_by(&client->server->hub, transport_due_time(subscription));
		return false;
	}
	if (subscription->ring)
		send_batch(client);
	else
		transport_write_events(subscription, &client->connection.output);
	return true;
}

static bool answer_request(struct client *client)
{
	struct error err;
	struct connection *connection = &client->connection;
	int result = connection_find_request(connection, &client->server->config, &err);
	if (result == -EAGAIN)
		return false;
	if (client->subscription && client->subscription->is_asking) {
		send_batch(client);
		if (result == 0)
			return true;
	}

	AUTO(message_deinit) struct message request = { 0 };
	if (result == 0)
		result = connection_take_request(connection, &request, &err);
	// What follows bytes that are no request cannot be trusted to begin one.
	if (result < 0)
		begin_closing(client);
	else
		result = requests_answer(client, &request, &err);
	if (result < 0)
		reply_refuse(&connection->output, result, err.message);
	return true;
}

// Does one thing, with no output waiting. Returns false if there is nothing to do.
static bool step(struct client *client)
{
	if (client->state == CLIENT_READY) {
		if (answer_request(client))
			return true;
		if (!client->connection.input_has_ended)
			return send_events(client);
	} else if (client->state == CLIENT_SUBSCRIBING ? finish_subscribing(client)
						       : finish_opening(client)) {
		return true;
	} else if (!connection_is_abandoned(&client->connection)) {
		return false;
	}
	begin_closing(client);
	return true;
}

static void take_turn(evutil_socket_t fd, short what, void *context)
{
	struct client *client = context;
	struct connection *connection = &client->connection;
	if (what & EV_READ)
		connection_read(connection);
	for (int steps = 0;; steps++) {
		int result = connection_flush(connection);
		bool is_broken = (result < 0 && result != -EAGAIN) ||
				 (client->subscription && client->subscription->view.outlet.failed);
		if (is_broken)
			begin_closing(client);
		if (client->state == CLIENT_CLOSING && (result == 0 || is_broken)) {
			if (connection_shut(connection) == 0) {
				client_destroy(client);
				return;
			}
			result = -EAGAIN;
		}
		if (result < 0 || steps == STEPS_PER_TURN || !step(client)) {
			connection_rest(connection, result == 0 && steps == STEPS_PER_TURN);
			return;
		}
	}
}

int client_create(struct server *server, int socket, const struct caller *caller)
{
	struct client *client = malloc(sizeof(*client));
	if (!client) {
		close(socket);
		return -ENOMEM;
	}
	*client = (struct client){ .server = server, .caller = *caller };
	server_add_client(server, client);
	if (connection_init(&client->connection, socket, server->loop, take_turn, client) < 0) {
		client_destroy(client);
		return -ENOMEM;
	}
	client->file_request.reader = client->connection.waker;
	return 0;
}

#include "client/web/server.h"

#include <string.h>

#include "base/thread.h"
#include "client/web/api.h"
#include "client/web/assets.h"
#include "client/web/event_stream.h"
#include "client/web/metrics.h"
#include "client/web/why_queue.h"

#define STEP_NS (20 * NS_PER_MS) // of indexing, between requests
#define LOADING_NEWS_NS (150 * NS_PER_MS) // A page that redraws more often slows the indexing.
#define FOLLOW_US 20000
#define METRICS_NS (500 * NS_PER_MS)
#define API_PREFIX "/api/"
#define JSON_TYPE "application/json"
#define STATUS_UNPROCESSABLE 422

#define POLICY                                                                          \
	"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; " \
	"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "  \
	"require-trusted-types-for 'script'"

struct server {
	struct server_options options;
	struct event_base *base;
	struct loopback *loopback;
	struct event *tick, *stop;
	int stop_ends[2];
	pthread_t thread;
	bool has_thread;
	struct why_queue *why;

	struct source *source;
	struct event_stream stream;
	int64_t told_at;
	struct metrics metrics;
};

static int status_of(int result)
{
	switch (result) {
	case -EINVAL:
		return HTTP_BADREQUEST;
	case -ENOENT:
	case -ESRCH:
		return HTTP_NOTFOUND;
	case -ENODATA:
		return STATUS_UNPROCESSABLE;
	case -EBUSY:
	case -ESTALE:
		return HTTP_SERVUNAVAIL;
	default:
		return HTTP_INTERNAL;
	}
}

static void reply_with_json(struct evhttp_request *request, int result, const json_t *answer,
			    const struct error *err)
{
	AUTO(json_cleanup)
	json_t *failure = answer ? NULL : json_put(json_object(), "error", json_text(err->message));
	AUTO_FREE char *text = json_dumps(answer ?: failure, JSON_COMPACT | JSON_ENSURE_ASCII);
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text ?: "");
	loopback_reply(request, answer ? HTTP_OK : status_of(result), JSON_TYPE);
}

static const char *query_of(struct evhttp_request *request)
{
	return evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
}

static int write_metrics(struct server *server, FILE *out, struct error *err)
{
	int result = metrics_update(&server->metrics, server->source, err);
	if (result == 0)
		metrics_print(&server->metrics, server->source, server->options.socket_path, out);
	return result;
}

// `name` is one of the API's, or NULL for the metrics.
static int answer(struct server *server, struct evhttp_request *request, const char *name,
		  struct error *err)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return error_no_memory(err);
	int result = name ? api_answer(server->source, name, query_of(request), out, err)
			  : write_metrics(server, out, err);
	if (fclose(out) != 0 ||
	    (result == 0 &&
	     evbuffer_add(evhttp_request_get_output_buffer(request), text, size) < 0))
		return error_no_memory(err);
	if (result == 0)
		loopback_reply(request, HTTP_OK,
			       name ? JSON_TYPE : "text/plain; version=0.0.4; charset=utf-8");
	return result;
}

static int open_stream(struct server *server, struct evhttp_request *request, struct error *err)
{
	AUTO(parameters_deinit) parameters list = { 0 };
	int64_t periods = true;
	int result = parameters_parse(&list, query_of(request), " periods ", err)
			     ?: parameter_count(&list, "periods", 0, 1, &periods, err);
	if (result == 0 && evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		loopback_reply(request, HTTP_OK, "text/event-stream");
	else if (result == 0)
		event_stream_add(&server->stream, server->source, request, periods);
	return result;
}

static int route(struct server *server, struct evhttp_request *request, const char *path,
		 struct error *err)
{
	if (strcmp(path, "/metrics") == 0)
		return answer(server, request, NULL, err);
	if (strcmp(path, API_PREFIX "events") == 0)
		return open_stream(server, request, err);
	if (strcmp(path, API_PREFIX "why") == 0)
		return why_queue_add(server->why, server->source, request, query_of(request), err);
	if (strncmp(path, API_PREFIX, strlen(API_PREFIX)) == 0)
		return answer(server, request, path + strlen(API_PREFIX), err);

	const struct asset *asset = asset_find(path[1] ? path + 1 : "index.html");
	if (!asset)
		return error_set(err, -ENOENT, "there is nothing at %.80s", path);
	evbuffer_add_reference(evhttp_request_get_output_buffer(request), asset->text,
			       strlen(asset->text), NULL, NULL);
	loopback_reply(request, HTTP_OK, asset_content_type(asset));
	return 0;
}

static void take_request(void *context, struct evhttp_request *request, const char *path)
{
	struct server *server = context;
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Security-Policy",
			  POLICY);
	enum source_state before = server->source->state;
	struct error error = { "" };
	int result = route(server, request, path, &error);
	if (result < 0)
		reply_with_json(request, result, NULL, &error);
	if (server->source->state != before)
		event_stream_tell(&server->stream, server->source);
}

static void take_tick(evutil_socket_t unused, short events, void *context)
{
	struct server *server = context;
	struct source *source = server->source;
	if (source_advance(source, STEP_NS) &&
	    (source->state != SOURCE_LOADING ||
	     clock_now_ns() - server->told_at >= LOADING_NEWS_NS)) {
		event_stream_tell(&server->stream, source);
		server->told_at = clock_now_ns();
	}
	// A failure shows at the next scrape, or in the source's state.
	if (source->state == SOURCE_LIVE &&
	    time_index_end(source->index) - server->metrics.counted_until >= METRICS_NS)
		metrics_update(&server->metrics, source, &(struct error){ "" });
	if (source->state >= SOURCE_COMPLETE)
		return;
	bool is_behind = time_index_end(source->index) < source_model(source)->info.end_time;
	event_add(server->tick,
		  &(struct timeval){ 0, source->state == SOURCE_LOADING || is_behind ? 0
										     : FOLLOW_US });
}

static void take_stop(evutil_socket_t fd, short events, void *context)
{
	event_base_loopbreak(context);
}

int server_create(const struct server_options *options, struct server **server_ret,
		  struct error *err)
{
	AUTO(server_cleanup) struct server *server = calloc(1, sizeof(*server));
	if (!server)
		return error_no_memory(err);
	*server = (struct server){ *options, event_base_new(), .stop_ends = { -1, -1 } };
	if (pipe(server->stop_ends) < 0)
		return error_errno(err, "cannot make a pipe");
	if (!server->base || !(server->tick = evtimer_new(server->base, take_tick, server)) ||
	    !(server->stop = event_new(server->base, server->stop_ends[0], EV_READ, take_stop,
				       server->base)) ||
	    event_add(server->stop, NULL) < 0)
		return error_no_memory(err);
	struct loopback_options listening = { options->port, options->token, NULL, take_request,
					      server };
	int result = loopback_open(server->base, &listening, &server->loopback, err)
			     ?: why_queue_create(server->base, reply_with_json, &server->why, err);
	if (result == 0)
		*server_ret = TAKE_PTR(server);
	return result;
}

void server_destroy(struct server *server)
{
	if (!server)
		return;
	if (server->has_thread && write(server->stop_ends[1], "", 1) == 1)
		pthread_join(server->thread, NULL);
	why_queue_destroy(server->why);
	event_stream_deinit(&server->stream);
	loopback_close(server->loopback);
	metrics_deinit(&server->metrics);
	if (server->tick)
		event_free(server->tick);
	if (server->stop)
		event_free(server->stop);
	event_base_cleanup(&server->base);
	fd_cleanup(&server->stop_ends[0]);
	fd_cleanup(&server->stop_ends[1]);
	free(server);
}

const char *server_url(const struct server *server)
{
	return loopback_url(server->loopback);
}

int server_run(struct server *server, struct source *source, struct error *err)
{
	server->source = source;
	event_active(server->tick, EV_TIMEOUT, 0);
	return loopback_run(server->base, err);
}

static void *dispatch(void *base)
{
	event_base_dispatch(base);
	return NULL;
}

int server_spawn(struct server *server, struct source *source, struct error *err)
{
	server->source = source;
	event_active(server->tick, EV_TIMEOUT, 0);
	int result = thread_start(&server->thread, "dashboard", dispatch, server->base, err);
	server->has_thread = result == 0;
	return result;
}

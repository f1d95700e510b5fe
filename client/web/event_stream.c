#include "client/web/event_stream.h"

#include <event2/bufferevent.h>

#include "client/web/api.h"

// A listener that is this far behind has stopped reading.
#define BACKLOG_MAX_BYTES MIB
#define PERIOD_NS NS_PER_S
#define PERIOD_ROWS 100

struct listener {
	struct event_stream *stream;
	struct evhttp_request *request;
	bool wants_periods;
};

static void forget(struct listener *listener)
{
	struct event_stream *stream = listener->stream;
	ARRAY_FOREACH(&stream->listeners, item) {
		if (*item == listener)
			*item = stream->listeners.items[--stream->listeners.count];
	}
	free(listener);
}

// Where libevent has let go of the request, ending it frees it.
static void note_close(struct evhttp_connection *connection, void *context)
{
	struct listener *listener = context;
	if (!evhttp_request_get_connection(listener->request))
		evhttp_send_reply_end(listener->request);
	forget(listener);
}

static void hang_up(struct listener *listener)
{
	evhttp_connection_free(evhttp_request_get_connection(listener->request));
}

void event_stream_deinit(struct event_stream *stream)
{
	for (size_t i = stream->listeners.count; i--;)
		hang_up(stream->listeners.items[i]);
	free(stream->listeners.items);
}

static void send_to(struct listener *listener, const char *name, const json_t *data)
{
	struct evhttp_connection *connection = evhttp_request_get_connection(listener->request);
	struct evbuffer *backlog =
		bufferevent_get_output(evhttp_connection_get_bufferevent(connection));
	AUTO_FREE char *text = json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII);
	AUTO(evbuffer_cleanup) struct evbuffer *chunk = evbuffer_new();
	if (!text || !chunk || evbuffer_get_length(backlog) > BACKLOG_MAX_BYTES) {
		hang_up(listener);
		return;
	}
	evbuffer_add_printf(chunk, "event: %s\ndata: %s\n\n", name, text);
	evhttp_send_reply_chunk(listener->request, chunk);
}

// Takes over `data`. It goes backwards, since a listener can leave.
static void broadcast(struct event_stream *stream, const char *name, json_t *data, bool is_period)
{
	for (size_t i = stream->listeners.count; i--;)
		if (!is_period || stream->listeners.items[i]->wants_periods)
			send_to(stream->listeners.items[i], name, data);
	json_decref(data);
}

void event_stream_add(struct event_stream *stream, struct source *source,
		      struct evhttp_request *request, bool wants_periods)
{
	struct listener *listener = malloc(sizeof(*listener));
	if (!listener)
		exit_out_of_memory();
	*listener = (struct listener){ stream, request, wants_periods };
	must(ARRAY_PUSH(&stream->listeners, listener));
	evhttp_connection_set_closecb(evhttp_request_get_connection(request), note_close, listener);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/event-stream");
	evhttp_send_reply_start(request, HTTP_OK, NULL);
	AUTO(json_cleanup) json_t *progress = api_progress(source);
	send_to(listener, "progress", progress);
}

static json_t *period_of(struct source *source, int64_t since, int64_t until)
{
	struct query query = query_of_range(source, since, until);
	AUTO(page_deinit) struct page page = page_for_json();
	AUTO(view_deinit)
	struct view view = view_of(source->recording, &query.selection, NULL, &page);
	struct error error;
	page_duration(&page, NULL, "start_time", since);
	page_duration(&page, NULL, "end_time", until);
	page_text(&page, NULL, "wall_time", units_rfc3339(model_wall_time(view.model, since)).text);
	page_count(&page, NULL, "lost", view_lost(&view));
	if (api_write_threads(&view, &query, BY_PROCESS, PERIOD_ROWS, &error) < 0)
		page_text(&page, NULL, "error", error.message);
	return json_incref(page.root);
}

static void tell_periods(struct event_stream *stream, struct source *source)
{
	bool wanted = false;
	ARRAY_FOREACH(&stream->listeners, listener)
		wanted |= (*listener)->wants_periods;
	int64_t end = time_index_end(source->index);
	if (!wanted || !stream->period_start)
		stream->period_start = end;
	stream->period_start = MAX(stream->period_start, time_index_start(source->index));
	while (end - stream->period_start >= (source->state == SOURCE_COMPLETE ? 1 : PERIOD_NS)) {
		int64_t until = MIN(stream->period_start + PERIOD_NS, end);
		broadcast(stream, "period", period_of(source, stream->period_start, until), true);
		stream->period_start = until;
	}
}

static void tell_losses(struct event_stream *stream, const struct model *model)
{
	size_t first = model->losses.count;
	while (first > 1 && model->losses.items[first - 1].time > stream->losses_told_until)
		first--;
	for (size_t i = first; i < model->losses.count; i++) {
		broadcast(stream, "loss", api_loss(&model->losses.items[i]), false);
		stream->losses_told_until = model->losses.items[i].time;
	}
}

void event_stream_tell(struct event_stream *stream, struct source *source)
{
	if (source->follows && source->state != SOURCE_LOADING && source->state < SOURCE_FAILED) {
		tell_losses(stream, source_model(source));
		tell_periods(stream, source);
	}
	broadcast(stream, "progress", api_progress(source), false);
}

#include "client/web/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/random.h>

#define HEADERS_MAX_BYTES (256 * KIB)
#define STATUS_FORBIDDEN 403
#define BEARER "Bearer "

struct loopback {
	struct loopback_options options;
	struct evhttp *http;
	char token[LOOPBACK_TOKEN_LENGTH + 1];
	char url[64];
};

int loopback_make_token(char token[LOOPBACK_TOKEN_LENGTH + 1], struct error *err)
{
	uint8_t bytes[LOOPBACK_TOKEN_LENGTH / 2];
	if (getentropy(bytes, sizeof(bytes)) < 0)
		return error_errno(err, "cannot make a token");
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(token + 2 * i, 3, "%02x", bytes[i]);
	return 0;
}

static void add_header(struct evhttp_request *request, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static const char *header_of(struct evhttp_request *request, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

void loopback_reply(struct evhttp_request *request, int status, const char *content_type)
{
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
		evbuffer_drain(body, evbuffer_get_length(body));
	add_header(request, "Content-Type", content_type);
	evhttp_send_reply(request, status, NULL, NULL);
}

void loopback_refuse(struct evhttp_request *request, int status, const char *reason)
{
	evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", reason);
	loopback_reply(request, status, "text/plain; charset=utf-8");
}

// Any port will do, since a tunnel can change it. A name that DNS could rebind will not.
static bool is_loopback_host(const char *host)
{
	static const char *const names[] = { "127.0.0.1", "localhost", "[::1]" };
	for (size_t i = 0; host && i < ARRAY_SIZE(names); i++) {
		if (strncasecmp(host, names[i], strlen(names[i])) != 0)
			continue;
		const char *port = host + strlen(names[i]);
		return !*port || (*port == ':' && !port[1 + strspn(port + 1, "0123456789")]);
	}
	return false;
}

static bool is_own_origin(const char *origin, const char *host)
{
	return strncmp(origin, "http://", strlen("http://")) == 0 &&
	       strcasecmp(origin + strlen("http://"), host) == 0;
}

// Takes as long for a near miss as for any other.
static bool is_token(const struct loopback *loopback, const char *text, size_t length)
{
	unsigned difference = length != LOOPBACK_TOKEN_LENGTH;
	for (size_t i = 0; i < MIN(length, LOOPBACK_TOKEN_LENGTH); i++)
		difference |= (unsigned)(text[i] ^ loopback->token[i]);
	return !difference;
}

// Returns the rest of the path, or NULL without the token.
static const char *path_after_token(const struct loopback *loopback, struct evhttp_request *request)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
	if (!path || *path != '/')
		return NULL;
	size_t length = strcspn(path + 1, "/");
	if (is_token(loopback, path + 1, length))
		return path + 1 + length;
	const char *credentials = header_of(request, "Authorization");
	if (!credentials || strncasecmp(credentials, BEARER, strlen(BEARER)) != 0)
		return NULL;
	credentials += strlen(BEARER);
	return is_token(loopback, credentials, strlen(credentials)) ? path : NULL;
}

static void pass_on(struct loopback *loopback, struct evhttp_request *request, const char *path)
{
	enum evhttp_cmd_type method = evhttp_request_get_command(request);
	if (method == EVHTTP_REQ_OPTIONS) {
		add_header(request, "Access-Control-Allow-Private-Network", "true");
		evhttp_send_reply(request, HTTP_NOCONTENT, NULL, NULL);
	} else if (!*path) {
		// Without its last slash, the page's relative links would lose the token.
		add_header(request, "Location", strchr(strrchr(loopback->url, ':'), '/'));
		loopback_refuse(request, HTTP_MOVETEMP, "the address ends with a slash");
	} else {
		loopback->options.handle(loopback->options.context, request, path);
	}
}

static void take_request(struct evhttp_request *request, void *context)
{
	struct loopback *loopback = context;
	add_header(request, "Cache-Control", "no-store");
	add_header(request, "Referrer-Policy", "no-referrer");
	add_header(request, "X-Content-Type-Options", "nosniff");

	const char *host = header_of(request, "Host"), *origin = header_of(request, "Origin");
	const char *viewer = loopback->options.viewer_origin;
	const char *path = path_after_token(loopback, request);
	bool from_viewer = origin && viewer && strcmp(origin, viewer) == 0;
	if (!is_loopback_host(host)) {
		loopback_refuse(request, STATUS_FORBIDDEN,
				"the Host must be 127.0.0.1 or localhost");
	} else if (origin && !from_viewer && !is_own_origin(origin, host)) {
		loopback_refuse(request, STATUS_FORBIDDEN, "other sites may not read this");
	} else if (!path) {
		loopback_refuse(
			request, STATUS_FORBIDDEN,
			"the token is missing or wrong: use the address that profctl printed");
	} else {
		if (viewer)
			add_header(request, "Access-Control-Allow-Origin", viewer);
		pass_on(loopback, request, path);
	}
}

static int listen_on(struct loopback *loopback, int port, struct error *err)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons((uint16_t)port),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int on = 1;
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	// Connections inherit TCP_NODELAY. Without it, the end of a reply can wait 40 ms.
	if (fd < 0 || evutil_make_socket_closeonexec(fd) < 0 ||
	    evutil_make_socket_nonblocking(fd) < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
	    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &size) < 0)
		return error_errno(err, "cannot listen on 127.0.0.1:%d", port);
	if (evhttp_accept_socket(loopback->http, fd) < 0)
		return error_no_memory(err);
	(void)TAKE_FD(fd);
	snprintf(loopback->url, sizeof(loopback->url), "http://127.0.0.1:%u/%s/",
		 ntohs(address.sin_port), loopback->token);
	return 0;
}

int loopback_open(struct event_base *base, const struct loopback_options *options,
		  struct loopback **loopback_ret, struct error *err)
{
	AUTO(loopback_cleanup) struct loopback *loopback = calloc(1, sizeof(*loopback));
	if (!loopback || !(loopback->http = evhttp_new(base)))
		return error_no_memory(err);
	loopback->options = *options;
	snprintf(loopback->token, sizeof(loopback->token), "%s", options->token ?: "");
	int result = (options->token ? 0 : loopback_make_token(loopback->token, err))
			     ?: listen_on(loopback, options->port, err);
	if (result < 0)
		return result;

	signal(SIGPIPE, SIG_IGN);
	evhttp_set_allowed_methods(loopback->http,
				   EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_OPTIONS);
	evhttp_set_max_headers_size(loopback->http, HEADERS_MAX_BYTES);
	evhttp_set_max_body_size(loopback->http, 0);
	evhttp_set_gencb(loopback->http, take_request, loopback);
	*loopback_ret = TAKE_PTR(loopback);
	return 0;
}

void loopback_close(struct loopback *loopback)
{
	if (loopback && loopback->http)
		evhttp_free(loopback->http);
	free(loopback);
}

const char *loopback_url(const struct loopback *loopback)
{
	return loopback->url;
}

static void take_signal(evutil_socket_t signal_number, short what, void *base)
{
	event_base_loopbreak(base);
}

static const int signals[] = { SIGINT, SIGTERM, SIGHUP };

void loopback_hold_signals(bool held)
{
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		sigaddset(&set, signals[i]);
	pthread_sigmask(held ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

int loopback_run(struct event_base *base, struct error *err)
{
	struct event *events[ARRAY_SIZE(signals)];
	struct sigaction hang_up;
	sigaction(SIGHUP, NULL, &hang_up);
	bool failed = false;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		events[i] = evsignal_new(base, signals[i], take_signal, base);
		failed |= !events[i] || evsignal_add(events[i], NULL) < 0;
	}
	if (hang_up.sa_handler == SIG_IGN)
		sigaction(SIGHUP, &hang_up, NULL); // under nohup
	loopback_hold_signals(false);
	failed = failed || event_base_dispatch(base) < 0;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		if (events[i])
			event_free(events[i]);
	}
	return failed ? error_set(err, -EIO, "cannot run the server's loop") : 0;
}

// profctl web
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "client/profctl/input.h"
#include "client/profctl/session.h"
#include "client/store/output_file.h"
#include "client/text/terminal.h"
#include "client/web/browser.h"
#include "client/web/loopback.h"
#include "client/web/server.h"

#define USUAL_KEEP_NS (600 * NS_PER_S)
#define USUAL_MAX_BYTES ((int64_t)(64 * MIB))

static int64_t port, keep_ns;
static const char *output, *base_name, *token_file;
static bool opens_browser;

struct dashboard {
	const struct invocation *invocation;
	struct recording *recording, *base_recording;
	struct source source, baseline;
	struct server *server;
	struct scratch redirect; // for --open

	// Live, the main thread records into a file, and another serves that as it grows.
	struct session session;
	struct scratch scratch; // without -o
	bool serving;
	int serve_result;
	struct error serve_error;
};

static void dashboard_deinit(struct dashboard *dashboard)
{
	server_destroy(dashboard->server);
	scratch_deinit(&dashboard->redirect);
	source_deinit(&dashboard->source);
	source_deinit(&dashboard->baseline);
	recording_close(dashboard->recording);
	recording_close(dashboard->base_recording);
	scratch_deinit(&dashboard->scratch);
}

static int create_token(char token[LOOPBACK_TOKEN_LENGTH + 1], struct error *err)
{
	FILE *out = NULL;
	int result = loopback_make_token(token, err) ?: output_stream_open(token_file, &out, err);
	if (!out)
		return result;
	fprintf(out, "%s\n", token);
	return output_stream_close(out, token_file, err);
}

static int read_token(char token[LOOPBACK_TOKEN_LENGTH + 1], struct error *err)
{
	AUTO(file_cleanup) FILE *in = fopen(token_file, "re");
	if (!in)
		return errno == ENOENT ? create_token(token, err)
				       : error_errno(err, "cannot read %s", token_file);
	char more;
	if (fscanf(in, " %32[0-9a-fA-F] %c", token, &more) != 1 ||
	    strlen(token) != LOOPBACK_TOKEN_LENGTH)
		return error_set(err, -EINVAL,
				 "%s does not hold a token of %d hexadecimal digits\n"
				 "  name a file that does not exist, and it gets a new one",
				 token_file, LOOPBACK_TOKEN_LENGTH);
	return 0;
}

static int listen_and_announce(struct dashboard *dashboard, struct error *err)
{
	char token[LOOPBACK_TOKEN_LENGTH + 1];
	struct server_options options = { (int)port, token_file ? token : NULL,
					  dashboard->invocation->socket_path };
	int result = (token_file ? read_token(token, err) : 0)
			     ?: server_create(&options, &dashboard->server, err);
	if (result < 0)
		return result;
	const char *url = server_url(dashboard->server);
	if (puts(url) < 0 || fflush(stdout) != 0)
		return error_errno(err, "cannot write the output");
	if (isatty(STDERR_FILENO))
		terminal_line(
			stderr,
			"profctl: open that address in a browser. Ctrl-C ends the dashboard.");
	if (opens_browser && browser_open(url, &dashboard->redirect, err) < 0)
		command_print_error(err);
	return 0;
}

static int open_baseline(struct dashboard *dashboard, struct error *err)
{
	if (!base_name)
		return 0;
	struct invocation whole = { .socket_path = dashboard->invocation->socket_path };
	struct source *baseline = dashboard->source.baseline = &dashboard->baseline;
	int result = input_open(&whole, base_name, &dashboard->base_recording, &baseline->selection,
				err);
	baseline->recording = dashboard->base_recording;
	return result ?: source_init(baseline, err);
}

static int show_file(struct dashboard *dashboard, struct error *err)
{
	const struct invocation *invocation = dashboard->invocation;
	if (output || keep_ns)
		return error_usage(
			err, "-o and --keep are for listening live: leave them out with a FILE");
	struct source *source = &dashboard->source;
	int result = input_refuse_capture(invocation, err)
			     ?: input_open(invocation, invocation_argument(invocation, 0),
					   &dashboard->recording, &source->selection, err);
	if (result < 0)
		return result;
	source->recording = dashboard->recording;
	source->follows = !source_model(source)->info.finished && !invocation->until;
	loopback_hold_signals(true);
	result = source_init(source, err) ?: listen_and_announce(dashboard, err);
	return result ?: server_run(dashboard->server, source, err);
}

static int announce_live(const struct session *session, struct error *err)
{
	return listen_and_announce(CONTAINER_OF(session, struct dashboard, session), err);
}

static int start_serving(struct dashboard *dashboard, struct error *err)
{
	struct source *source = &dashboard->source;
	int result = recording_open(dashboard->session.recording.path, &dashboard->recording, err);
	if (result < 0)
		return result;
	source->recording = dashboard->recording;
	source->selection =
		(struct selection){ .since = source_model(source)->info.start_time,
				    .min_duration_ns = dashboard->invocation->min_duration_ns };
	source->title = output ? NULL : "live";
	source->follows = true;
	return source_init(source, err) ?: server_spawn(dashboard->server, source, err);
}

static void note_start(const struct session *session)
{
	struct dashboard *dashboard = CONTAINER_OF(session, struct dashboard, session);
	dashboard->serve_result = start_serving(dashboard, &dashboard->serve_error);
	dashboard->serving = dashboard->serve_result == 0;
	if (!dashboard->serving)
		raise(SIGTERM); // It ends the capture.
}

static int make_scratch(struct dashboard *dashboard, struct error *err)
{
	dashboard->session.recording = (struct recorder_options){
		.path = dashboard->scratch.path,
		.keep_ns = keep_ns ?: USUAL_KEEP_NS,
		.max_bytes = USUAL_MAX_BYTES,
	};
	return scratch_init(&dashboard->scratch, "live.db", err);
}

static int show_live(struct dashboard *dashboard, struct error *err)
{
	const struct invocation *invocation = dashboard->invocation;
	if (invocation->since || invocation->until || invocation->threads.count)
		return error_usage(
			err, "--since, --until and --thread need a FILE; live, select in the page");
	dashboard->session = (struct session){ .recording = { .path = output, .keep_ns = keep_ns },
					       .watched = true,
					       .subscribed = announce_live,
					       .started = note_start };
	AUTO(live_input_cleanup) struct live_input *input = NULL;
	int result = (output ? 0 : make_scratch(dashboard, err))
			     ?: session_run(&dashboard->session, invocation, &input, err);
	if (dashboard->serve_result < 0)
		return error_set(err, dashboard->serve_result, "%s",
				 dashboard->serve_error.message);
	if (!dashboard->serving)
		return result;
	live_input_disconnect(input);
	if (result < 0)
		command_print_error(err);
	live_input_wait_for_signal(input);
	return result < 0 ? EXIT_FAILURE : 0;
}

static int run_web(const struct invocation *invocation, struct error *err)
{
	if (port > UINT16_MAX)
		return error_usage(err, "--port takes a number up to %d", UINT16_MAX);
	AUTO(dashboard_deinit) struct dashboard dashboard = { invocation };
	return open_baseline(&dashboard, err)
		       ?: invocation->arguments.count ? show_file(&dashboard, err)
						      : show_live(&dashboard, err);
}

const struct command web_command = {
	.name = "web",
	.summary = "show timelines, flame graphs and waits in a browser",
	.synopsis = "[FILE] [OPTIONS] [-- COMMAND]",
	.description =
		"Serves a dashboard on 127.0.0.1 until you press Ctrl-C, and prints its address first. The\n"
		"token in that address also opens the JSON API, the event stream and Prometheus metrics.\n"
		"Without FILE it listens live, and a FILE that is still being recorded is followed.\n",
	.examples = "profctl web profile.db --open\n"
		    "sudo profctl web --pid $(pidof redis-server)\n"
		    "profctl web new.db --base old.db\n",
	.max_arguments = 1,
	.takes = TAKES_CAPTURE | TAKES_COMMAND | TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "port", 0, OPTION_COUNT, &port, "N",
			  "where to listen (default: any free port)" },
			{ "open", 0, OPTION_FLAG, &opens_browser, NULL,
			  "open the dashboard in a browser" },
			{ "base", 0, OPTION_TEXT, &base_name, "FILE",
			  "a recording for flame graphs to compare with" },
			{ "token-file", 0, OPTION_TEXT, &token_file, "FILE",
			  "keep the token there, for a scraper; it is made if missing" },
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "live, also keep the recording" },
			{ "keep", 0, OPTION_DURATION, &keep_ns, "TIME",
			  "live, how far back to look (default 10m; with -o, all)" },
			{ 0 },
		},
	.run = run_web,
};

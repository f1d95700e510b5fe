// profilerd: reads its options, takes its socket and runs the monitor.
#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/log.h"
#include "base/platform.h"
#include "daemon/monitor.h"
#include "daemon/replay.h"
#include "daemon/service.h"

#define EXIT_USAGE 2

struct options {
	const char *socket_path, *config_path, *replay_path;
	bool on_demand, only_check;
};

static void print_help(void)
{
	printf("usage: profilerd [--socket PATH] [--config FILE]\n"
	       "\n"
	       "Captures processes, CPU samples, scheduling and block IO for profctl and other clients.\n"
	       "It needs root, stays in the foreground, and logs to stderr. SIGHUP reloads its settings.\n"
	       "\n"
	       "  --socket PATH   where to listen (default: $PROFILERD_SOCKET, else %s)\n"
	       "  --config FILE   settings (default: %s, if it exists)\n"
	       "  --check-config  report any mistake in the settings, and exit\n"
	       "  --on-demand     detach, serve root only, and exit when idle; as profctl starts it\n"
	       "  --replay FILE   serve a raw kdebug file to the socket on stdin; needs no root\n"
	       "  --help, --version\n",
	       platform_socket_path, config_default_path);
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", no_argument, NULL, 'k' },
		{ "on-demand", no_argument, NULL, 'd' },
		{ "replay", required_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	const char *from_environment = getenv("PROFILERD_SOCKET");
	struct options options = { .socket_path = from_environment && *from_environment
							  ? from_environment
							  : platform_socket_path };
	for (int option; (option = getopt_long(argc, argv, "hV", known, NULL)) != -1;) {
		switch (option) {
		case 's':
			options.socket_path = optarg;
			break;
		case 'c':
			options.config_path = optarg;
			break;
		case 'k':
			options.only_check = true;
			break;
		case 'd':
			options.on_demand = true;
			break;
		case 'r':
			options.replay_path = optarg;
			break;
		case 'h':
			print_help();
			exit(EXIT_SUCCESS);
		case 'V':
			puts("profilerd " PROFILERD_VERSION);
			exit(EXIT_SUCCESS);
		default:
			fputs("  see profilerd --help\n", stderr);
			exit(EXIT_USAGE);
		}
	}
	if (optind < argc) {
		fprintf(stderr, "profilerd: unexpected argument '%s'\n  see profilerd --help\n",
			argv[optind]);
		exit(EXIT_USAGE);
	}
	return options;
}

// Returns in a process of its own session. The starter exits once that one writes a byte to the
// returned descriptor, with 0, or once it has ended without, with 1.
static int detach(struct error *err)
{
	platform_close_from(STDERR_FILENO + 1);
	int ends[2];
	pid_t child = pipe(ends) < 0 ? -1 : fork();
	if (child < 0)
		return error_errno(err, "cannot detach");
	if (child > 0) {
		char byte;
		close(ends[1]);
		_exit(read(ends[0], &byte, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	}
	close(ends[0]);
	setsid();
	return ends[1];
}

static void release_starter(void *context)
{
	int *starter = context;
	monitor_silence();
	(void)!write(*starter, "", 1);
	fd_cleanup(starter);
}

static void log_ready(void *context)
{
	log_line("version " PROFILERD_VERSION ", listening on %s", (const char *)context);
}

// A detached daemon must not keep its starter's directory, which may be a mount, in use.
static int leave_directory(struct options *options, struct error *err)
{
	static char paths[2][2 * PATH_MAX];
	const char **relative[] = { &options->socket_path, &options->config_path };
	char directory[PATH_MAX];
	for (size_t i = 0; i < ARRAY_SIZE(relative); i++) {
		if (!*relative[i] || **relative[i] == '/' || !getcwd(directory, sizeof(directory)))
			continue;
		snprintf(paths[i], sizeof(paths[i]), "%s/%s", directory, *relative[i]);
		*relative[i] = paths[i];
	}
	return chdir("/") < 0 ? error_errno(err, "cannot change to /") : 0;
}

static void raise_limit(int resource)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

static int serve_on_demand(struct options *options, struct config *config, struct error *err)
{
	int starter = detach(err);
	if (starter < 0)
		return starter;
	struct listener listener;
	int result = listener_open(&listener, options->socket_path, 0600, err);
	if (result == -EADDRINUSE) {
		release_starter(&starter);
		return 0;
	}
	if (result < 0)
		return result;
	result = leave_directory(options, err);
	listener.path = options->socket_path;
	config->root_only = true;
	struct monitor_options monitor = { options->config_path, true, release_starter, &starter };
	result = result ?: monitor_run(&listener, config, &monitor, err);
	listener_close(&listener);
	return result;
}

static int serve(const struct options *options, const struct config *config, struct error *err)
{
	struct listener listener = { service_take_listener(), -1, "the service manager's socket" };
	int result =
		listener.socket < 0 ? listener_open(&listener, options->socket_path, 0666, err) : 0;
	if (result < 0)
		return result;
	struct monitor_options monitor = { options->config_path, false, log_ready,
					   (void *)listener.path };
	result = monitor_run(&listener, config, &monitor, err);
	listener_close(&listener);
	return result;
}

static int run(struct options *options, struct error *err)
{
	struct config config;
	int result = config_load(&config, options->config_path, err);
	if (result < 0 || options->only_check)
		return result;
	if (options->replay_path)
		return replay_serve(options->replay_path, STDIN_FILENO, &config, err);
	if (geteuid() != 0)
		return error_set(
			err, -EPERM,
			"only root can capture the kernel's events\n  run: sudo profilerd");
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);
	return options->on_demand ? serve_on_demand(options, &config, err)
				  : serve(options, &config, err);
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	struct error err;
	if (run(&options, &err) == 0)
		return EXIT_SUCCESS;
	fprintf(stderr, "profilerd: %s\n", err.message);
	return EXIT_FAILURE;
}

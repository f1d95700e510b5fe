// Spends time in known ways, and prints its own account of them as JSON lines. See main().
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "tests/workloads/spin.h"

#define CONTENDERS 3

static inline __attribute__((always_inline)) void spin(int64_t ns)
{
	for (struct cpu_meter meter = { 0 }; !has_used(&meter, ns);)
		for (int i = 0; i < 100000; i++)
			__asm__ volatile("");
}

static void pin(const char *cpu)
{
	cpu_set_t set = { 0 };
	CPU_SET(atoi(cpu), &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "cannot move to CPU %s", cpu);
}

struct account {
	long long time, run_ns, runnable_ns, blocks, preemptions;
};

// The kernel's figures for this thread, all as of one moment.
static struct account read_account(void)
{
	static _Thread_local int schedstat;
	schedstat = schedstat ?: open("/proc/thread-self/schedstat", O_RDONLY);
	struct rusage before, after;
	struct account account;
	char text[100] = "";
	do {
		getrusage(RUSAGE_THREAD, &before);
		clock_read_ns(CLOCK_THREAD_CPUTIME_ID); // This brings schedstat up to date.
		if (pread(schedstat, text, sizeof(text) - 1, 0) < 0)
			err(1, "cannot read schedstat");
		account.time = clock_now_ns();
		getrusage(RUSAGE_THREAD, &after);
	} while (before.ru_nvcsw != after.ru_nvcsw || before.ru_nivcsw != after.ru_nivcsw);
	char *rest;
	account.run_ns = strtoll(text, &rest, 10);
	account.runnable_ns = strtoll(rest, NULL, 10);
	account.blocks = after.ru_nvcsw;
	account.preemptions = after.ru_nivcsw;
	return account;
}

static void *contend(void *unused)
{
	for (int i = 0; i < 40; i++) {
		spin(5 * NS_PER_MS);
		usleep(2000);
	}
	struct account account = read_account();
	printf("{\"tid\": %d, \"time\": %lld, \"run_ns\": %lld, \"runnable_ns\": %lld, \"blocks\": %lld, \"preemptions\": %lld}\n",
	       gettid(), account.time, account.run_ns, account.runnable_ns, account.blocks,
	       account.preemptions);
	return NULL;
}

static void contend_for_cpu(char **arguments)
{
	pin(arguments[0]);
	pthread_t threads[CONTENDERS];
	for (int i = 0; i < CONTENDERS; i++)
		pthread_create(&threads[i], NULL, contend, NULL);
	for (int i = 0; i < CONTENDERS; i++)
		pthread_join(threads[i], NULL);
}

NOINLINE void wait_briefly(void)
{
	usleep(100);
}

NOINLINE void wait_a_little(void)
{
	usleep(400);
}

NOINLINE void wait_long(void)
{
	usleep(150000);
}

static long long blocked_in(void (*wait)(void))
{
	struct account before = read_account();
	wait();
	struct account after = read_account();
	return after.time - before.time - (after.run_ns - before.run_ns) -
	       (after.runnable_ns - before.runnable_ns);
}

static void wait_at_sites(char **arguments)
{
	long long briefly = 0, a_little = 0, at_length = 0;
	for (int i = 1; i <= 1500; i++) {
		briefly += blocked_in(wait_briefly);
		a_little += i % 3 ? 0 : blocked_in(wait_a_little);
		at_length += i % 700 ? 0 : blocked_in(wait_long);
	}
	printf("{\"wait_briefly\": %lld, \"wait_a_little\": %lld, \"wait_long\": %lld}\n", briefly,
	       a_little, at_length);
}

struct peer {
	int requests, replies;
	pid_t pid;
};

// Starts a process that does `work` for each request.
static struct peer start_peer(const char *name, void (*prepare)(void), void (*work)(void))
{
	int there[2], back[2];
	if (pipe(there) < 0 || pipe(back) < 0)
		err(1, "pipe");
	pid_t pid = fork();
	if (pid != 0)
		return (struct peer){ there[1], back[0], pid };
	close(there[1]);
	prctl(PR_SET_NAME, name);
	prepare();
	for (char byte; read(there[0], &byte, 1) == 1;) {
		work();
		if (write(back[1], &byte, 1) != 1)
			break;
	}
	_exit(0);
}

static struct peer peer;

NOINLINE void ask_peer(void)
{
	char byte = 0;
	if (write(peer.requests, &byte, 1) != 1 || read(peer.replies, &byte, 1) != 1)
		err(1, "the peer is gone");
}

static void nothing(void)
{
}

static void ping_pong(char **arguments)
{
	pin(arguments[1]);
	peer = start_peer("pong", nothing, nothing);
	pin(arguments[0]);
	long long start = clock_now_ns();
	for (int i = atoi(arguments[2]); i > 0; i--)
		ask_peer();
	printf("{\"ping\": %d, \"pong\": %d, \"start\": %lld, \"end\": %lld}\n", getpid(), peer.pid,
	       start, (long long)clock_now_ns());
}

NOINLINE void query_storage(void)
{
	usleep(30000);
}

static void start_backend(void)
{
	peer = start_peer("backend", nothing, query_storage);
}

static void ask_through_server(char **arguments)
{
	peer = start_peer("server", start_backend, ask_peer);
	for (int i = 0; i < 15; i++)
		ask_peer();
}

NOINLINE void parse(int64_t ns)
{
	spin(ns);
}

NOINLINE void render(int64_t ns)
{
	spin(ns + 1); // The compiler would merge equal functions.
}

NOINLINE void serve_page(char **arguments)
{
	parse(atoi(arguments[1]) * NS_PER_MS);
	render(atoi(arguments[2]) * NS_PER_MS);
}

static void serve(char **arguments)
{
	for (int i = atoi(arguments[0]); i > 0; i--)
		serve_page(arguments);
}

NOINLINE void write_directly(char **arguments)
{
	static char block[16 * KIB] __attribute__((aligned(4096)));
	int fd = open(arguments[0], O_WRONLY | O_DIRECT);
	for (int i = atoi(arguments[1]); i > 0; i--)
		if (pwrite(fd, block, sizeof(block), 2L * i * sizeof(block)) != sizeof(block))
			err(1, "cannot write to %s", arguments[0]);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
		int argument_count;
	} ways[] = {
		{ "contend", contend_for_cpu, 1 }, // CPU
		{ "sites", wait_at_sites, 0 },
		{ "ping_pong", ping_pong, 3 }, // CPU CPU ROUNDS
		{ "chain", ask_through_server, 0 },
		{ "serve", serve, 3 }, // PAGES PARSE_MS RENDER_MS
		{ "write", write_directly, 2 }, // DEVICE COUNT
	};
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		if (argc == ways[i].argument_count + 2 && strcmp(argv[1], ways[i].name) == 0) {
			ways[i].run(argv + 2);
			return 0;
		}
	}
	errx(2, "wrong arguments");
}

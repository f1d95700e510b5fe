// Does what its arguments say, one step after another: `activity spin 100 wait threads 4 join`.
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "tests/workloads/spin.h"

static pthread_t threads[20000];
static size_t thread_count;
static sem_t may_end;
static void *library;

NOINLINE void spin(const char *milliseconds)
{
	long length = atol(milliseconds);
	SPIN_FOR_MS(length);
}

NOINLINE void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		spin("100");
	__asm__ volatile("");
}

static void spin_deep(const char *depth)
{
	descend(atol(depth));
}

static void sleep_ms(const char *milliseconds)
{
	usleep(atoi(milliseconds) * 1000);
}

static void nap(const char *count)
{
	for (long i = atol(count); i > 0; i--)
		usleep(100);
}

// Prints "waiting PID", and reads a line.
static void wait_for_line_as(pid_t pid)
{
	dprintf(STDOUT_FILENO, "waiting %d\n", pid);
	char byte;
	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
}

static void wait_for_line(const char *unused)
{
	wait_for_line_as(getpid());
}

// On one CPU, each round of a ping_pong takes two switches. On two, it can take none.
static void pin(const char *unused)
{
	cpu_set_t set = { 0 };
	CPU_SET(sched_getcpu(), &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "pin");
}

// Passes a byte to a child process and back. A child that `stays` is named by a wait before the
// first round, and ends only with its parent.
static void pass_bytes(const char *rounds, bool stays)
{
	int there[2], back[2];
	char byte = 0;
	if (pipe(there) < 0 || pipe(back) < 0)
		err(1, "pipe");
	pid_t child = fork();
	if (child == 0) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	if (stays)
		wait_for_line_as(child);
	for (long i = atol(rounds); i > 0; i--)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			err(1, "ping_pong");
	if (stays)
		return;
	for (int i = 0; i < 2; i++) {
		close(there[i]);
		close(back[i]);
	}
	waitpid(child, NULL, 0);
}

static void ping_pong(const char *rounds)
{
	pass_bytes(rounds, false);
}

static void echo(const char *rounds)
{
	pass_bytes(rounds, true);
}

static void *wait_for_join(void *milliseconds)
{
	spin(milliseconds);
	while (sem_wait(&may_end) < 0)
		;
	return NULL;
}

static void start_spinning_thread(const char *milliseconds)
{
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 * KIB);
	if (thread_count == ARRAY_SIZE(threads) ||
	    pthread_create(&threads[thread_count++], &small, wait_for_join, (void *)milliseconds))
		errx(1, "cannot start thread %zu", thread_count);
	pthread_attr_destroy(&small);
}

static void start_threads(const char *count)
{
	for (long i = atol(count); i > 0; i--)
		start_spinning_thread("0");
}

static void join_threads(const char *unused)
{
	for (size_t i = 0; i < thread_count; i++)
		sem_post(&may_end);
	while (thread_count)
		pthread_join(threads[--thread_count], NULL);
}

// The child takes the remaining steps.
static void end_with(long child)
{
	int status;
	if (child != 0)
		exit(wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

static void fork_and_wait(const char *unused)
{
	end_with(fork());
}

static void fork_with_pid(const char *number)
{
	pid_t pid = atoi(number);
	struct clone_args options = { .exit_signal = SIGCHLD,
				      .set_tid = (uintptr_t)&pid,
				      .set_tid_size = 1 };
	end_with(syscall(SYS_clone3, &options, sizeof(options)));
}

// Prints the time, and the thread's voluntary and involuntary switches up to that very moment.
static void mark(const char *unused)
{
	struct rusage before, after;
	int64_t now;
	do {
		getrusage(RUSAGE_THREAD, &before);
		now = clock_now_ns();
		getrusage(RUSAGE_THREAD, &after);
	} while (before.ru_nvcsw != after.ru_nvcsw || before.ru_nivcsw != after.ru_nivcsw);
	dprintf(STDOUT_FILENO, "%lld %ld %ld\n", (long long)now, after.ru_nvcsw, after.ru_nivcsw);
}

static void rename_thread(const char *name)
{
	prctl(PR_SET_NAME, name);
}

static void become_undumpable(const char *unused)
{
	prctl(PR_SET_DUMPABLE, 0);
}

static void touch_memory(const char *mebibytes)
{
	if (mmap(NULL, atol(mebibytes) * MIB, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
		err(1, "mmap");
}

static void fork_many(const char *count)
{
	for (long i = atol(count); i > 0; i--) {
		if (fork() == 0)
			_exit(execlp("true", "true", NULL));
		wait(NULL);
	}
}

// Each is an image of its own, since its offset does not go on from its neighbour's.
static void map_code(const char *count)
{
	int fd = open("/proc/self/exe", O_RDONLY);
	for (long i = atol(count); i > 0; i--)
		if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
			err(1, "mmap");
	close(fd);
}

static void load(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
}

static void unload(const char *unused)
{
	dlclose(library);
}

static const struct step {
	const char *name;
	void (*take)(const char *argument);
	int argument_count;
} steps[] = {
	{ "spin", spin, 1 },
	{ "spin_deep", spin_deep, 1 },
	{ "spin_thread", start_spinning_thread, 1 },
	{ "sleep", sleep_ms, 1 },
	{ "nap", nap, 1 },
	{ "pin", pin, 0 },
	{ "ping_pong", ping_pong, 1 },
	{ "echo", echo, 1 },
	{ "threads", start_threads, 1 },
	{ "join", join_threads, 0 },
	{ "fork", fork_and_wait, 0 },
	{ "fork_as", fork_with_pid, 1 },
	{ "forks", fork_many, 1 },
	{ "map_code", map_code, 1 },
	{ "wait", wait_for_line, 0 },
	{ "mark", mark, 0 },
	{ "rename", rename_thread, 1 },
	{ "undumpable", become_undumpable, 0 },
	{ "touch", touch_memory, 1 },
	{ "load", load, 1 },
	{ "unload", unload, 0 },
	{ 0 },
};

int main(int argc, char **argv)
{
	sem_init(&may_end, 0, 0);
	for (int at = 1; at < argc;) {
		// The remaining arguments are the command.
		if (strcmp(argv[at], "exec") == 0 && execvp(argv[at + 1], argv + at + 1) < 0)
			err(1, "exec");
		const struct step *step = steps;
		while (step->name && strcmp(step->name, argv[at]) != 0)
			step++;
		if (!step->name || at + step->argument_count >= argc)
			errx(2, "'%s' is not a step, or lacks its argument", argv[at]);
		step->take(argv[at + 1]);
		at += 1 + step->argument_count;
	}
	return 0;
}

// situations NAME...: spends CPU time in `leaf`, under the callers that each situation stands for.
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define SPARE_STACK_SIZE (256 << 10)

static volatile long sink;

NOINLINE void leaf(void)
{
	SPIN();
}

NOINLINE void plain(void)
{
	leaf();
}

NOINLINE void descend(int levels)
{
	if (levels > 1)
		descend(levels - 1);
	else
		leaf();
	sink++;
}

NOINLINE void deep(void)
{
	descend(400);
}

NOINLINE void too_deep(void)
{
	descend(2000);
}

// Most pages of these frames are never touched.
NOINLINE void large_frame(void)
{
	volatile char bytes[200 << 10];
	bytes[0] = 0;
	leaf();
	sink = (unsigned char)bytes[0];
}

NOINLINE void too_large_frame(void)
{
	volatile char bytes[1 << 20];
	bytes[0] = 0;
	leaf();
	sink = (unsigned char)bytes[0];
}

static void *spare_stack(void)
{
	return mmap(NULL, SPARE_STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0);
}

static void use_signal_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = spare_stack(), .ss_size = SPARE_STACK_SIZE }, NULL);
}

static void handle(int number, void (*function)(int), int flags)
{
	sigaction(number, &(struct sigaction){ .sa_handler = function, .sa_flags = flags }, NULL);
}

NOINLINE void handler(int number)
{
	leaf();
	sink = -1;
}

NOINLINE void interrupted(void)
{
	sink = 0;
	ualarm(1000, 0);
	while (sink != -1)
		;
}

NOINLINE void signal_handler(void)
{
	handle(SIGALRM, handler, 0);
	interrupted();
}

NOINLINE void signal_stack(void)
{
	use_signal_stack();
	handle(SIGALRM, handler, SA_ONSTACK);
	interrupted();
}

NOINLINE void outer_handler(int number)
{
	signal_handler();
}

NOINLINE void nested_signals(void)
{
	use_signal_stack();
	handle(SIGUSR1, outer_handler, SA_ONSTACK);
	raise(SIGUSR1);
}

NOINLINE void sleeping_handler(int number)
{
	dprintf(STDOUT_FILENO, "asleep\n");
	pause();
}

NOINLINE void signal_stack_sleep(void)
{
	use_signal_stack();
	handle(SIGUSR1, sleeping_handler, SA_ONSTACK);
	raise(SIGUSR1);
}

static sigjmp_buf recovery;

NOINLINE void fault_handler(int number)
{
	leaf();
	siglongjmp(recovery, 1);
}

// Its first instruction faults, so the address before that one is another function's.
NOINLINE void faulting(volatile int *nowhere)
{
	*nowhere = 0;
}

NOINLINE void fault(void)
{
	static int *volatile nowhere;
	handle(SIGSEGV, fault_handler, 0);
	if (!sigsetjmp(recovery, 1))
		faulting(nowhere);
}

NOINLINE void *thread_main(void *unused)
{
	leaf();
	return NULL;
}

NOINLINE void thread(void)
{
	pthread_t other;
	pthread_create(&other, NULL, thread_main, NULL);
	pthread_join(other, NULL);
}

NOINLINE void forked(void)
{
	if (fork() == 0) {
		leaf();
		_exit(0);
	}
	wait(NULL);
}

NOINLINE int clone_main(void *unused)
{
	leaf();
	return 0;
}

NOINLINE void cloned(void)
{
	clone(clone_main, (char *)spare_stack() + SPARE_STACK_SIZE,
	      CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
	wait(NULL);
}

#ifdef __GLIBC__
NOINLINE void fibre_main(void)
{
	leaf();
}

NOINLINE void fibre(void)
{
	ucontext_t caller, callee;
	getcontext(&callee);
	callee.uc_stack = (stack_t){ .ss_sp = spare_stack(), .ss_size = SPARE_STACK_SIZE };
	callee.uc_link = &caller;
	makecontext(&callee, fibre_main, 0);
	swapcontext(&caller, &callee);
}
#else
#define fibre abort
#endif

NOINLINE void exit_handler(void)
{
	leaf();
}

NOINLINE void at_exit(void)
{
	atexit(exit_handler);
}

NOINLINE void vdso_calls(void)
{
	struct timespec now;
	FOR_CPU_MS(SPIN_MS)
	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int argc, char **argv)
{
	// clang-format off
#define SITUATION(name) { #name, name }
	// clang-format on
	static const struct situation {
		const char *name;
		void (*run)(void);
	} situations[] = { SITUATION(plain),
			   SITUATION(deep),
			   SITUATION(too_deep),
			   SITUATION(large_frame),
			   SITUATION(too_large_frame),
			   SITUATION(signal_handler),
			   SITUATION(signal_stack),
			   SITUATION(nested_signals),
			   SITUATION(signal_stack_sleep),
			   SITUATION(fault),
			   SITUATION(thread),
			   SITUATION(forked),
			   SITUATION(cloned),
			   SITUATION(fibre),
			   SITUATION(at_exit),

			   SITUATION(vdso_calls),
			   { 0 } };
	for (int i = 1; i < argc; i++) {
		const struct situation *situation = situations;
		while (situation->name && strcmp(situation->name, argv[i]) != 0)
			situation++;
		if (!situation->name)
			errx(2, "'%s' is not a situation", argv[i]);
		situation->run();
	}
	return 0;
}

// Spends its time in the PLT stub of getppid(), by making the stub jump to itself. Few processors
// would otherwise take an interrupt there. Build it with -fno-pie -no-pie -Wl,-z,norelro.
#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

static void replace_in_data(void *old, void *new)
{
	const ElfW(Phdr) *segments = (void *)getauxval(AT_PHDR);
	for (const ElfW(Phdr) *segment = segments; segment < segments + getauxval(AT_PHNUM);
	     segment++) {
		void *volatile *words = (void *)segment->p_vaddr;
		for (size_t i = 0; segment->p_type == PT_LOAD && segment->p_flags & PF_W &&
				   i < segment->p_filesz / sizeof(*words);
		     i++)
			if (words[i] == old)
				words[i] = new;
	}
}

static void end(int number)
{
	_exit(0);
}

NOINLINE pid_t caller(void)
{
	return getppid();
}

int main(void)
{
	caller();
	replace_in_data(dlsym(RTLD_NEXT, "getppid"), getppid);
	signal(SIGPROF, end);
	setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = SPIN_MS * 1000 }, NULL);
	return caller();
}

// jit map|jitdump: runs generated code as "first", then other code at its address as "second". The
// code calls `called_from_jit` for about half of its time. x86-64 only.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/spin.h"

#define PAGE 4096

static const char machine_code[] = "\x55\x48\x89\xe5" // push %rbp; mov %rsp,%rbp
				   "\xb9\x00\x00\x01\x00" // mov $65536,%ecx
				   "\xff\xc9\x75\xfc" // 1: dec %ecx; jnz 1b
				   "\xff\xd7\x5d\xc3"; // call *%rdi; pop %rbp; ret

static int64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void announce_in_map(void *code, const char *name)
{
	char path[32];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "a");
	fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof(machine_code), name);
	fclose(map);
}

static void announce_in_dump(void *code, const char *name)
{
	static FILE *dump;
	if (!dump) {
		char path[32];
		snprintf(path, sizeof(path), "jit-%d.dump", getpid());
		dump = fopen(path, "w+");
		const uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 62, 0, getpid() };
		fwrite(header, sizeof(header), 1, dump);
		// The mapping is how a profiler learns of the file.
		if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) ==
		    MAP_FAILED)
			abort();
	}
	struct {
		uint32_t type, size;
		uint64_t time, ids, mapping, address, code_size, index;
	} load = { 0,
		   sizeof(load) + strlen(name) + 1 + sizeof(machine_code),
		   now_ns(),
		   0,
		   (uintptr_t)code,
		   (uintptr_t)code,
		   sizeof(machine_code) };
	fwrite(&load, sizeof(load), 1, dump);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(machine_code, sizeof(machine_code), 1, dump);
	fflush(dump);
}

NOINLINE void called_from_jit(void)
{
	for (int i = 0; i < 65536; i++)
		__asm__ volatile("");
}

NOINLINE void enter_jit(void (*code)(void (*)(void)))
{
	FOR_CPU_MS(3 * SPIN_MS)
	for (int i = 0; i < 10; i++)
		code(called_from_jit);
}

// Prints its pid and the time, and reads a line. Returns false at the end of the input.
static bool pause_for_line(void)
{
	dprintf(STDOUT_FILENO, "%d %lld\n", getpid(), (long long)now_ns());
	return getchar() != EOF;
}

// Pauses after each round. "first" has one round, "second" as many as its input asks for.
int main(int argc, char **argv)
{
	void (*announce)(void *, const char *) =
		strcmp(argv[1], "map") ? announce_in_dump : announce_in_map;
	void *code = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < 2; i++) {
		mprotect(code, PAGE, PROT_READ | PROT_WRITE);
		memcpy(code, machine_code, sizeof(machine_code));
		mprotect(code, PAGE, PROT_READ | PROT_EXEC);
		announce(code, i ? "second" : "first");
		do
			enter_jit(code);
		while (pause_for_line() && i);
	}
	return 0;
}

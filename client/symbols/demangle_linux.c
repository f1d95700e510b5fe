#include "client/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "client/symbols/symbols.h"

// The C++ demangler works on the stack, and needs up to the square of a name's length. It refuses
// names over 1 KiB for that reason, but templates make longer ones: those get a stack of their own.
#define SHORT_NAME_MAX 1024
#define LONG_NAME_MAX 8192
#define LONG_NAME_STACK ((size_t)256 << 20)

struct demangling {
	const char *mangled;
	int cplus_options;
	bool done;
	jmp_buf full;
	size_t length;
	char text[SYMBOL_NAME_MAX];
};

// A short name can expand to gigabytes, and the demanglers have no other way to be stopped.
static void append_piece(const char *piece, size_t length, void *argument)
{
	struct demangling *job = argument;
	size_t taken = MIN(length, sizeof(job->text) - job->length);
	if (taken)
		memcpy(job->text + job->length, piece, taken);
	job->length += taken;
	if (taken < length)
		longjmp(job->full, 1);
}

static void *demangle(void *argument)
{
	struct demangling *job = argument;
	job->done = true;
	if (setjmp(job->full))
		return NULL;
	// Rust first: its older names are valid C++ too.
	if (rust_demangle_callback(job->mangled, DMGL_NO_OPTS, append_piece, job))
		return NULL;
	job->length = 0;
	job->done = cplus_demangle_v3_callback(job->mangled, job->cplus_options, append_piece, job);
	return NULL;
}

static void demangle_long_name(struct demangling *job)
{
	pthread_attr_t attributes;
	pthread_t thread;
	job->cplus_options |= DMGL_NO_RECURSE_LIMIT;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, LONG_NAME_STACK);
	if (pthread_create(&thread, &attributes, demangle, job) == 0)
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
}

char *demangle_name(const char *name)
{
	AUTO_FREE struct demangling *job = malloc(sizeof(*job));
	if (!job)
		return NULL;
	memset(job, 0, offsetof(struct demangling, text));
	job->mangled = name;
	job->cplus_options = DMGL_PARAMS | DMGL_ANSI;
	size_t length = strlen(name);
	if (length > SHORT_NAME_MAX && length <= LONG_NAME_MAX)
		demangle_long_name(job);
	else
		demangle(job);
	return job->done && job->length ? strndup(job->text, job->length) : NULL;
}

#include "client/symbols/demangle.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

// The demangler recurses on the caller's stack, and a thread has only 512 KiB of that.
#define NAME_MAX_LENGTH 2048

static char *(*demangle)(const char *name, char *buffer, size_t *size, int *status);

// Every Mac has the library, and no SDK is needed to reach it this way.
static void load(void)
{
	void *library = dlopen("/usr/lib/libc++abi.dylib", RTLD_NOW);
	demangle = library ? dlsym(library, "__cxa_demangle") : NULL;
}

char *demangle_name(const char *name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load);
	return demangle && strlen(name) <= NAME_MAX_LENGTH ? demangle(name, NULL, NULL, NULL)
							   : NULL;
}

#include "client/symbols/debuginfod.h"

#include <dlfcn.h>

#include "base/elf_file.h"

// The library is loaded on demand: with libcurl and its TLS libraries it would add more to the
// start of every command than a short recording takes.
#define LIBRARY "libdebuginfod.so.1"

struct debuginfod {
	void *client;
	int (*find)(void *client, const unsigned char *id, int id_size, char **path_ret);
	void (*end)(void *client);
};

struct debuginfod *debuginfod_create(void)
{
	AUTO_FREE struct debuginfod *debuginfod = calloc(1, sizeof(*debuginfod));
	void *library = dlopen(LIBRARY, RTLD_NOW);
	if (!debuginfod || !library)
		return NULL;
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	debuginfod->find = dlsym(library, "debuginfod_find_debuginfo");
	debuginfod->end = dlsym(library, "debuginfod_end");
	if (begin && debuginfod->find && debuginfod->end)
		debuginfod->client = begin();
	return debuginfod->client ? TAKE_PTR(debuginfod) : NULL;
}

void debuginfod_destroy(struct debuginfod *debuginfod)
{
	if (debuginfod)
		debuginfod->end(debuginfod->client);
	free(debuginfod);
}

int debuginfod_fetch(struct debuginfod *debuginfod, const struct build_id *id)
{
	return debuginfod->find(debuginfod->client, id->bytes, (int)id->size, NULL);
}

// Takes steps: `open PATH`, `memfd PATH`, `namespace PATH`, `run`, `close`, and `wait` for a line.
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *open_from_memory(const char *path)
{
	int memory = memfd_create("plugin", 0);
	if (sendfile(memory, open(path, O_RDONLY), NULL, 1 << 30) < 0)
		err(1, "%s", path);
	char link[32];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", memory);
	void *library = dlopen(link, RTLD_NOW);
	close(memory);
	return library;
}

int main(int argc, char **argv)
{
	void *library = NULL;
	for (char **step = argv + 1; *step; step++) {
		if (strcmp(*step, "open") == 0)
			library = dlopen(*++step, RTLD_NOW);
		else if (strcmp(*step, "namespace") == 0)
			library = dlmopen(LM_ID_NEWLM, *++step, RTLD_NOW);
		else if (strcmp(*step, "memfd") == 0)
			library = open_from_memory(*++step);
		else if (strcmp(*step, "run") == 0)
			((void (*)(void))dlsym(library, "plugin_run"))();
		else if (strcmp(*step, "close") == 0)
			dlclose(library);
		else if (dprintf(STDOUT_FILENO, "waiting\n") > 0)
			getchar();
		if (!library)
			errx(1, "%s", dlerror());
	}
	return 0;
}

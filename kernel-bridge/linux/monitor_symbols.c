#include "kernel-bridge/linux/monitor_symbols.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/id_map.h"
#include "base/platform.h"
#include "base/read_all.h"
#include "kernel-bridge/linux/monitor_files.h"

static ssize_t read_file(const char *path, char **text_ret)
{
	AUTO_CLOSE int fd = open_path(O_RDONLY, "%s", path);
	return fd < 0 ? fd : read_all(fd, text_ret);
}

static uint64_t hash_file(uint64_t hash, const char *path)
{
	AUTO_FREE char *text = NULL;
	for (ssize_t i = read_file(path, &text); i > 0; i--)
		hash = id_mix(hash, (uint8_t)text[i - 1]);
	return hash;
}

static uint64_t hash_loaded_code(void)
{
	uint64_t hash = hash_file(hash_file(0, "/proc/sys/kernel/kptr_restrict"), "/proc/modules");
	for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;)
		hash = id_mix(hash, id);
	return hash;
}

static int copy_symbols(void)
{
	AUTO_FREE char *text = NULL;
	ssize_t size = read_file("/proc/kallsyms", &text);
	return size < 0 ? (int)size : platform_sealed_copy("kallsyms", text, (size_t)size);
}

int open_kernel_symbols(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int copy = -1;
	static uint64_t copied_hash;

	pthread_mutex_lock(&lock);
	uint64_t hash = hash_loaded_code();
	if (copy < 0 || hash != copied_hash) {
		fd_cleanup(&copy);
		copy = copy_symbols();
		copied_hash = hash;
	}
	int fd = copy < 0 ? copy : open_path(O_RDONLY, "/proc/self/fd/%d", copy);
	pthread_mutex_unlock(&lock);
	return fd;
}

#include "base/platform.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/sockios.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

// FUTURE_WRITE alone would still let a reader truncate the memory under its writer.
#define SEALS (F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

const char platform_socket_path[] = "/run/profilerd/profilerd.sock";
const char platform_service_command[] = "sudo systemctl start profilerd.socket";
const char platform_curl_library[] = "libcurl.so.4";
const gid_t platform_trusted_group = (gid_t)-1;
const char platform_opener[] = "xdg-open";

int platform_peer(int socket, struct peer *peer_ret)
{
	struct ucred credentials;
	socklen_t size = sizeof(credentials);
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0)
		return -errno;
	*peer_ret = (struct peer){ credentials.pid, credentials.uid, credentials.gid };
	return 0;
}

size_t platform_peer_groups(int socket, gid_t *groups, size_t capacity)
{
	socklen_t size = capacity * sizeof(*groups);
	return getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0
		       ? 0
		       : size / sizeof(*groups);
}

bool platform_socket_has_unread(int socket)
{
	int unread;
	return ioctl(socket, SIOCOUTQ, &unread) == 0 && unread > 0;
}

int platform_share_read_only(size_t size, void **memory_ret)
{
	AUTO_CLOSE int fd = memfd_create("profilerd-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0)
		return -errno;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -errno;
	if (fcntl(fd, F_ADD_SEALS, SEALS) < 0) {
		int result = -errno;
		munmap(memory, size);
		return result;
	}
	*memory_ret = memory;
	return TAKE_FD(fd);
}

int platform_sealed_copy(const char *name, const void *bytes, size_t size)
{
	AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0)
		return -errno;
	ssize_t written = pwrite(fd, bytes, size, 0);
	if (written != (ssize_t)size)
		return written < 0 ? -errno : -ENOSPC;
	return fcntl(fd, F_ADD_SEALS, SEALS | F_SEAL_WRITE) < 0 ? -errno : TAKE_FD(fd);
}

uint64_t platform_peak_resident_bytes(void)
{
	struct rusage usage = { 0 };
	getrusage(RUSAGE_SELF, &usage);
	return (uint64_t)usage.ru_maxrss * KIB;
}

int64_t platform_cpu_ns(pid_t pid)
{
	clockid_t clock;
	return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;
}

void platform_close_from(int first)
{
	closefrom(first);
}

int platform_program_path(char *path, size_t size)
{
	ssize_t length = readlink("/proc/self/exe", path, size - 1);
	if (length < 0)
		return -errno;
	path[length] = '\0';
	return 0;
}

void platform_trim_memory(void)
{
	malloc_trim(0);
}

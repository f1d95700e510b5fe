#include "base/platform.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libproc.h>
#include <mach/mach_time.h>
#include <malloc/malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/ucred.h>
#include <sys/un.h>

#include "base/cleanup.h"

const char platform_socket_path[] = "/var/run/profilerd.sock";
const char platform_service_command[] =
	"sudo launchctl bootstrap system /Library/LaunchDaemons/profilerd.plist";
const char platform_curl_library[] = "/usr/lib/libcurl.4.dylib";
const gid_t platform_trusted_group = 1; // daemon, the group of /var/run
const char platform_opener[] = "open";

static int read_credentials(int socket, struct xucred *credentials_ret)
{
	socklen_t size = sizeof(*credentials_ret);
	if (getsockopt(socket, SOL_LOCAL, LOCAL_PEERCRED, credentials_ret, &size) < 0)
		return -errno;
	return credentials_ret->cr_version == XUCRED_VERSION && credentials_ret->cr_ngroups > 0
		       ? 0
		       : -EPROTO;
}

// The pid is that of the socket's latest user, so nothing is granted by it.
int platform_peer(int socket, struct peer *peer_ret)
{
	struct xucred credentials;
	int result = read_credentials(socket, &credentials);
	if (result < 0)
		return result;
	*peer_ret = (struct peer){ 0, credentials.cr_uid, credentials.cr_groups[0] };
	getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &peer_ret->pid, &(socklen_t){ sizeof(pid_t) });
	return 0;
}

// The kernel keeps only the first 16 of a user's groups.
size_t platform_peer_groups(int socket, gid_t *groups, size_t capacity)
{
	struct xucred credentials;
	if (read_credentials(socket, &credentials) < 0 || (size_t)credentials.cr_ngroups > capacity)
		return 0;
	memcpy(groups, credentials.cr_groups, credentials.cr_ngroups * sizeof(*groups));
	return credentials.cr_ngroups;
}

// What is sent goes straight to the peer's buffer, out of our sight. This guards against ordinary
// users, who get no descriptors here.
bool platform_socket_has_unread(int socket)
{
	return false;
}

// An object can be sized only once, and a descriptor that was opened for reading cannot be mapped
// for writing. Together these do what seals do on Linux.
int platform_share_read_only(size_t size, void **memory_ret)
{
	uint64_t number;
	arc4random_buf(&number, sizeof(number));
	char name[32];
	snprintf(name, sizeof(name), "/profilerd-%016" PRIx64, number);
	AUTO_CLOSE int writable = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
	if (writable < 0)
		return -errno;
	AUTO_CLOSE int readable = shm_open(name, O_RDONLY);
	int result = readable < 0 ? -errno : 0;
	shm_unlink(name);
	if (result < 0 || ftruncate(writable, (off_t)size) < 0)
		return result ?: -errno;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, writable, 0);
	if (memory == MAP_FAILED)
		return -errno;
	*memory_ret = memory;
	return TAKE_FD(readable);
}

uint64_t platform_peak_resident_bytes(void)
{
	struct rusage usage = { 0 };
	getrusage(RUSAGE_SELF, &usage);
	return (uint64_t)usage.ru_maxrss;
}

int64_t platform_cpu_ns(pid_t pid)
{
	struct proc_taskinfo task;
	mach_timebase_info_data_t timebase;
	if (proc_pidinfo(pid, PROC_PIDTASKINFO, 0, &task, sizeof(task)) != sizeof(task) ||
	    mach_timebase_info(&timebase) != KERN_SUCCESS)
		return 0;
	return (int64_t)((task.pti_total_user + task.pti_total_system) * timebase.numer /
			 timebase.denom);
}

void platform_close_from(int first)
{
	int size = proc_pidinfo(getpid(), PROC_PIDLISTFDS, 0, NULL, 0);
	AUTO_FREE struct proc_fdinfo *fds = size > 0 ? malloc((size_t)size) : NULL;
	size = fds ? proc_pidinfo(getpid(), PROC_PIDLISTFDS, 0, fds, size) : 0;
	for (int i = 0; i < size / (int)sizeof(*fds); i++)
		if (fds[i].proc_fd >= first)
			close(fds[i].proc_fd);
}

int platform_program_path(char *path, size_t size)
{
	return proc_pidpath(getpid(), path, (uint32_t)size) > 0 ? 0 : -errno;
}

void platform_trim_memory(void)
{
	malloc_zone_pressure_relief(NULL, 0);
}

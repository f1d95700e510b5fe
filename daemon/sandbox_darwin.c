// macOS has no public filter for system calls, so the engine only loses its user's privileges and
// the right to start a process. It ends when the monitor's socket closes.
#include "daemon/sandbox.h"

#include <sys/resource.h>
#include <unistd.h>

int sandbox_enter(uid_t uid, gid_t gid, struct error *err)
{
	if (setgroups(1, &gid) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
		return error_errno(err, "cannot become user %u, group %u", (unsigned)uid,
				   (unsigned)gid);
	const struct rlimit none = { 0, 0 };
	if (setrlimit(RLIMIT_NPROC, &none) < 0 || setrlimit(RLIMIT_CORE, &none) < 0)
		return error_errno(err, "cannot drop privileges");
	return 0;
}

uint32_t sandbox_online_cpus(void)
{
	return (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
}

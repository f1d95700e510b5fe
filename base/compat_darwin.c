#include "base/compat_darwin.h"

#include <fcntl.h>

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

static int apply_flags(int fd, int type)
{
	if (fd >= 0 && type & SOCK_CLOEXEC)
		fcntl(fd, F_SETFD, FD_CLOEXEC);
	if (fd >= 0 && type & SOCK_NONBLOCK)
		fcntl(fd, F_SETFL, O_NONBLOCK);
	return fd;
}

int compat_socket(int domain, int type, int protocol)
{
	return apply_flags((socket)(domain, type & ~SOCKET_FLAGS, protocol), type);
}

int compat_socketpair(int domain, int type, int protocol, int ends[2])
{
	if ((socketpair)(domain, type & ~SOCKET_FLAGS, protocol, ends) < 0)
		return -1;
	apply_flags(ends[0], type);
	apply_flags(ends[1], type);
	return 0;
}

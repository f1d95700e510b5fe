#include "kernel-bridge/linux/privileged.h"

#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/socket.h"

// Each request brings a socket for its answer, so that one that hangs holds up no other.
int privileged_open(int monitor_socket, const struct privileged_request *request)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	AUTO_CLOSE int answers = pair[0];
	ssize_t sent = socket_send(monitor_socket, request, sizeof(*request), pair[1]);
	close(pair[1]);
	if (sent < 0)
		return (int)sent;

	int32_t result;
	AUTO_CLOSE int fd = -1;
	if (socket_receive(answers, &result, sizeof(result), &fd) != sizeof(result))
		return -ECONNRESET;
	if (result < 0)
		return result;
	return fd < 0 ? -EMFILE : TAKE_FD(fd);
}

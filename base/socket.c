#include "base/socket.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cleanup.h"

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

int socket_address(const char *path, struct sockaddr_un *address_ret, struct error *err)
{
	*address_ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	size_t length = strlen(path);
	if (!length || length >= sizeof(address_ret->sun_path))
		return error_set(err, -ENAMETOOLONG,
				 "the socket path '%s' has %zu bytes, and must have 1 to %zu", path,
				 length, sizeof(address_ret->sun_path) - 1);
	memcpy(address_ret->sun_path, path, length);
	return 0;
}

ssize_t socket_send(int socket, const void *bytes, size_t size, int passed_fd)
{
	struct iovec data = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };
	union descriptor_space space = { .bytes = { 0 } };
	if (passed_fd >= 0) {
		space.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
						 .cmsg_level = SOL_SOCKET,
						 .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(&space.header), &passed_fd, sizeof(int));
		message.msg_control = &space;
		message.msg_controllen = sizeof(space);
	}
	ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
	return sent < 0 ? -errno : sent;
}

ssize_t socket_receive(int socket, void *bytes, size_t size, int *passed_fd)
{
	struct iovec data = { bytes, size };
	union descriptor_space space = { .bytes = { 0 } };
	// Room for exactly one descriptor: the kernel closes any others.
	struct msghdr message = { .msg_iov = &data,
				  .msg_iovlen = 1,
				  .msg_control = &space,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (received < 0)
		return -errno;
	if (message.msg_controllen >= CMSG_LEN(sizeof(int)) &&
	    space.header.cmsg_type == SCM_RIGHTS) {
		fd_cleanup(passed_fd);
		memcpy(passed_fd, CMSG_DATA(&space.header), sizeof(int));
		if (!MSG_CMSG_CLOEXEC)
			fcntl(*passed_fd, F_SETFD, FD_CLOEXEC);
	}
	return received;
}

#include "daemon/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/platform.h"
#include "base/socket.h"

// For a daemon that holds the lock while it starts or ends.
#define PATIENCE_NS (10 * NS_PER_S)

static int check_directory(struct sockaddr_un address, struct error *err)
{
	const char *directory = dirname(address.sun_path);
	mode_t mask = umask(022);
	mkdir(directory, 0755);
	umask(mask);
	struct stat status;
	if (stat(directory, &status) < 0)
		return error_errno(err, "cannot use the directory %s", directory);
	mode_t others = S_IWOTH | (status.st_gid == platform_trusted_group ? 0 : S_IWGRP);
	if (status.st_uid != 0 || (status.st_mode & others && !(status.st_mode & S_ISVTX)))
		return error_set(
			err, -EPERM,
			"others than root can write to %s, and could replace the socket\n"
			"  choose a directory that root owns, and that is sticky or has mode 755",
			directory);
	return 0;
}

static int open_lock(const struct sockaddr_un *address, struct error *err)
{
	char path[sizeof(address->sun_path) + 8];
	snprintf(path, sizeof(path), "%s.lock", address->sun_path);
	AUTO_CLOSE int lock =
		open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	struct stat status;
	if (lock < 0 || fstat(lock, &status) < 0)
		return error_errno(err, "cannot open %s", path);
	if (status.st_uid != 0 || !S_ISREG(status.st_mode))
		return error_set(err, -EPERM, "%s is not a file of root's\n  remove it", path);
	return TAKE_FD(lock);
}

static bool is_served(const struct sockaddr_un *address)
{
	AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM, 0);
	if (probe < 0 || fcntl(probe, F_SETFL, O_NONBLOCK) < 0)
		return false;
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0)
		return errno == EAGAIN;
	// The engine of a daemon that was killed keeps the socket for a moment.
	struct peer peer;
	return platform_peer(probe, &peer) < 0 || !peer.pid || kill(peer.pid, 0) == 0;
}

static int claim(int lock, const struct sockaddr_un *address, struct error *err)
{
	for (int64_t deadline = clock_now_ns() + PATIENCE_NS; clock_now_ns() < deadline;) {
		bool is_locked = flock(lock, LOCK_EX | LOCK_NB) == 0;
		if (is_served(address))
			return error_set(err, -EADDRINUSE,
					 "another daemon is already listening on %s",
					 address->sun_path);
		if (is_locked)
			return 0;
		usleep(10000);
	}
	return error_set(err, -EBUSY, "another daemon holds %s.lock, but does not listen",
			 address->sun_path);
}

static int bind_afresh(const struct sockaddr_un *address, mode_t mode, struct error *err)
{
	const char *path = address->sun_path;
	struct stat status;
	if (lstat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
		return error_set(err, -ENOTSOCK, "%s exists, and is not a socket", path);
	unlink(path);

	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	mode_t mask = umask(~mode & 0777);
	bool listens = fd >= 0 &&
		       bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
		       listen(fd, SOMAXCONN) == 0;
	umask(mask);
	return listens ? TAKE_FD(fd) : error_errno(err, "cannot listen on %s", path);
}

int listener_open(struct listener *listener_ret, const char *path, mode_t mode, struct error *err)
{
	struct sockaddr_un address;
	int result = socket_address(path, &address, err) ?: check_directory(address, err);
	if (result < 0)
		return result;
	AUTO_CLOSE int lock = open_lock(&address, err);
	if (lock < 0)
		return lock;
	int fd = claim(lock, &address, err) ?: bind_afresh(&address, mode, err);
	if (fd < 0)
		return fd;
	*listener_ret = (struct listener){ .socket = fd, .lock = TAKE_FD(lock), .path = path };
	return 0;
}

void listener_close(struct listener *listener)
{
	if (listener->lock >= 0)
		unlink(listener->path);
	fd_cleanup(&listener->socket);
	fd_cleanup(&listener->lock);
}

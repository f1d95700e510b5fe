// launchd hands over a socket, and wants to hear nothing back.
#include "daemon/service.h"

#include <launch.h>

#include "base/cleanup.h"

#define SOCKET_NAME "Listener" // as in launchd/profilerd.plist.in

int service_take_listener(void)
{
	AUTO_FREE int *fds = NULL;
	size_t count = 0;
	if (launch_activate_socket(SOCKET_NAME, &fds, &count) != 0 || !count)
		return -1;
	while (count > 1)
		close(fds[--count]);
	return fds[0];
}

int64_t service_watchdog_period_ns(void)
{
	return 0;
}

void service_tell_ready(void)
{
}

void service_tell_alive(void)
{
}

void service_tell_stopping(void)
{
}

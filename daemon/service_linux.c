#include "daemon/service.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"

int service_take_listener(void)
{
	bool has_one = sd_listen_fds(1) > 0 &&
		       sd_is_socket(SD_LISTEN_FDS_START, AF_UNIX, SOCK_STREAM, 1) > 0;
	return has_one ? SD_LISTEN_FDS_START : -1;
}

int64_t service_watchdog_period_ns(void)
{
	uint64_t timeout_us;
	return sd_watchdog_enabled(0, &timeout_us) > 0 ? (int64_t)timeout_us * NS_PER_US / 3 : 0;
}

void service_tell_ready(void)
{
	sd_notify(0, "READY=1");
}

void service_tell_alive(void)
{
	sd_notify(0, "WATCHDOG=1");
}

void service_tell_stopping(void)
{
	sd_notify(0, "STOPPING=1");
}

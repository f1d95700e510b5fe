// The system's service manager, if one started the daemon.
#pragma once

#include <stdint.h>

// Returns the socket on which it listens for us, or -1.
int service_take_listener(void);

// Returns how often it wants service_tell_alive(), or 0.
int64_t service_watchdog_period_ns(void);

void service_tell_ready(void);
void service_tell_alive(void);
void service_tell_stopping(void);

// The daemon's log, on stderr.
#pragma once

#include "base/macros.h"

// Writes one line, with control characters escaped. Never waits: a line that stderr has no room
// for is dropped.
void log_line(const char *format, ...) PRINTF_LIKE(1);

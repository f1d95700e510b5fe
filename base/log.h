// The log of the daemon or a recorder, on stderr.
#pragma once

#include "base/macros.h"

extern const char *log_program; // begins each line; "profilerd" unless main() sets it

// Writes one line, with control characters escaped. Never waits: a line that stderr has no room
// for is dropped.
void log_line(const char *format, ...) PRINTF_LIKE(1);

// `profilerd --replay FILE`: serves a raw kdebug file to the one client that started it.
#pragma once

#include "daemon/config.h"

// Runs as its caller, with no monitor, until the client hangs up. A file that cannot be played is
// refused on the socket as well.
int replay_serve(const char *path, int socket, const struct config *config, struct error *err);

// Writes a fleet's stacks as a recording, for the dashboard's flame graph. They have no times, so
// they are laid out one after another.
#pragma once

#include "client/fleet/query.h"

int fleet_profile_save(struct fleet_profile *fleet, const char *path, struct error *err);

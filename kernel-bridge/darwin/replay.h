// A bridge that plays a raw kdebug file, on any system and without privileges.
#pragma once

#include "kernel-bridge/bridge.h"

// Borrows `fd`. The file plays once, from when the first subscription has started, and ends with
// BRIDGE_ENDED. Each bridge_run() plays a small part, so its caller sets the pace.
int kd_replay_create(struct bridge **bridge_ret, int fd, const struct bridge_config *config,
		     struct error *err);

// Opens files afresh for clients: bridge_open_file().
#pragma once

#include "kernel-bridge/bridge.h"

struct capture;

int lending_start(struct capture *capture, uint32_t number, const struct bridge_user *user,
		  uint64_t ticket);

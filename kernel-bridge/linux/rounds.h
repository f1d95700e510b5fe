// One turn of the bridge: take in what the kernel has written, merge it, and do what is due.
#pragma once

#include "base/clock.h"

// Between looks at what no event reports.
#define TICK_NS (500 * NS_PER_MS)

struct capture;

// As bridge_run().
int64_t round_run(struct capture *capture);

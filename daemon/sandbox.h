// Takes from the engine everything that it does not need.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

// Call with one thread. Afterwards the process has these ids and no privileges, can make only the
// system calls of its job, and dies with its parent.
int sandbox_enter(uid_t uid, gid_t gid, struct error *err);

// As sysconf() would say outside the sandbox.
uint32_t sandbox_online_cpus(void);

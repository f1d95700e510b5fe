// The system calls and Mach traps in which threads wait.
#pragma once

#include "kernel-bridge/darwin/kdebug.h"
#include "protocol/profilerd_records.h"

struct kd_call {
	const char *name; // NULL for one that is not listed
	enum profilerd_wait_kind kind;
	int futex_argument; // counted from 1, or 0
};

// A call's number is its code, plus this for a Mach trap. 0 is no call.
#define KD_TRAP 600
#define KD_CALL_COUNT (KD_TRAP + 128)

extern const struct kd_call kd_calls[KD_CALL_COUNT];

static inline uint16_t kd_call_number(uint32_t id)
{
	uint32_t code = KD_CODE(id);
	if (KD_SUBCLASS(id) == KD_SYSTEM_CALLS)
		return code < KD_TRAP ? code : 0;
	return code < KD_CALL_COUNT - KD_TRAP ? KD_TRAP + code : 0;
}

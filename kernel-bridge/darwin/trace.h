// The kernel's one trace: kdebug and kperf. Whoever configures it first owns it, and keeps every
// other tool out until it is released.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "kernel-bridge/darwin/system.h"

struct kd_trace_settings {
	uint32_t flags; // a subscription's; 0 releases the trace
	uint64_t sample_period_ns;
};

// With `system` set and the rest zeroed, it is not held.
struct kd_trace {
	const struct kd_system *system;
	struct kd_trace_settings settings;
};

// On failure the earlier settings stay. -EBUSY names the process that holds the trace.
int kd_trace_configure(struct kd_trace *trace, struct kd_trace_settings settings,
		       struct error *err);
void kd_trace_release(struct kd_trace *trace);

// Takes the oldest records, in time order. Returns how many, or a negative errno.
ssize_t kd_trace_read(const struct kd_trace *trace, struct kd_record *records, size_t room);

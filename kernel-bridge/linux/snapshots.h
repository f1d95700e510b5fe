// Turns the counters that a scan read into snapshots of threads and tasks.
#pragma once

#include <stddef.h>

#include "kernel-bridge/linux/bpf/records.h"

struct capture;

void snapshots_report(struct capture *capture, const struct counters_record *records, size_t count);

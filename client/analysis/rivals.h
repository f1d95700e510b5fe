// Who had the CPU while threads were runnable. Events name no run queue, so a preempted thread is
// taken to wait for the CPU that it lost, and a woken one for the CPU that it got.
#pragma once

#include "client/analysis/groups.h"

struct rivals {
	struct observer observer;
	ARRAY(struct cpu_turns) cpus;
	ARRAY(uint16_t) last_cpus; // by thread
	tally pairs; // by key_pair(the actor that waited, the one that ran)
};

void rivals_observe(struct rivals *rivals, struct pass *pass);
void rivals_deinit(struct rivals *rivals);

// Returns whom one group waited behind, as crowds ordered by time.
crowd_table rivals_of(const struct rivals *rivals, enum group_by by, uint32_t group);

// The arguments and cgroup that follow a task_record.
#pragma once

#include "kernel-bridge/linux/task.h"

// Each keeps the team as it was if memory runs out.
void team_read_args(struct team *team, const struct task_record *record,
		    const struct team *creator);
// Returns true if the cgroup differs from the one before.
bool team_read_cgroup(struct team *team, const struct task_record *record);

// Follows each thread's state through switches and wake-ups.
#pragma once

#include "kernel-bridge/linux/task.h"

struct capture;

void scheduling_handle(struct capture *capture, uint32_t cpu, const struct sched_record *record);
// For a task that a timer found on a CPU.
void scheduling_find_running(struct capture *capture, uint32_t cpu, uint32_t key);

// Takes a thread's state from a record that describes it. Returns true if that changed anything.
bool scheduling_adopt_state(struct capture *capture, struct task *task,
			    const struct task_record *record);

// From the kernel's priority plus 1.
uint8_t haiku_priority(uint8_t recorded);

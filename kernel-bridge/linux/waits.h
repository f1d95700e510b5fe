// Says what a thread waits for, from its state, its system call and that call's first argument.
#pragma once

#include "kernel-bridge/linux/syscalls.h"
#include "kernel-bridge/linux/task.h"
#include "kernel-bridge/wait_table.h"

struct file_name {
	uint64_t key;
	char *text;
	bool is_on_disk;
};

struct waits {
	struct syscalls syscalls;
	struct wait_table table;
	struct file_name file_names[FILE_NAME_SLOTS]; // the programs know which keys this holds
};

void waits_clear(struct waits *waits); // No task is left.
void waits_name_file(struct waits *waits, const struct file_record *record);

const struct wait_object *waits_look_up(struct waits *waits, struct task *task, uint64_t identity,
					enum task_state state, uint32_t syscall, uint64_t object);

// The result lasts until the task's next wait. Most threads wait for the same thing again.
static inline const struct wait_object *waits_find(struct waits *waits, struct task *task,
						   enum task_state state, uint32_t syscall,
						   uint64_t object)
{
	syscall %= SYSCALL_LIMIT;
	// An address means something only within its address space.
	uint64_t space = waits->syscalls.traits[syscall] & SYSCALL_TAKES_FUTEX
				 ? process_of(task->thread.team)->serial
				 : 0;
	uint64_t identity = id_mix(id_mix(0, space << 16 | syscall << 4 | state), object);
	if (LIKELY(task->wait && task->wait->identity == identity))
		return &task->wait->object;
	return waits_look_up(waits, task, identity, state, syscall, object);
}

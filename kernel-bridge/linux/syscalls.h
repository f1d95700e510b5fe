// What it means for a thread to be blocked in each system call.
#pragma once

#include "kernel-bridge/linux/bpf/records.h"
#include "protocol/profilerd_records.h"

struct syscall {
	char name[32]; // empty for NO_SYSCALL
	enum profilerd_wait_kind kind;
	uint16_t block_type; // THREAD_BLOCK_TYPE_*
};

struct syscalls {
	struct syscall by_number[SYSCALL_LIMIT];
	uint8_t traits[SYSCALL_LIMIT]; // SYSCALL_TAKES_FD and so on
};

void syscalls_init(struct syscalls *syscalls);

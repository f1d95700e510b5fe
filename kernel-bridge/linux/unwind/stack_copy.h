// A user stack as the BPF programs copy it. Shared by them and the unwinder.
#pragma once

#include <linux/types.h>

#define STACK_PAGE_SIZE 4096
#define STACK_MAX_PAGES 64
#define STACK_SEGMENTS 2
#define STACK_REGISTERS 33
#define STACK_CODE_SIZE 128

enum {
	STACK_IN_SYSCALL = 0x1, // the program counter is just past a system call instruction
	STACK_32_BIT = 0x2,
	STACK_HAS_CODE = 0x4, // `code_address` and `code` are set
	STACK_HAS_GOROUTINE = 0x8, // `goroutine_sp` and `goroutine_pc` are set
};

// A run of whole pages.
struct stack_segment {
	__u64 address;
	__u32 size;
	__u32 first_page; // among those that follow the struct stack_copy
};

struct stack_copy {
	// By DWARF number. x86-64: 0 to 15, and rip at 16. arm64: x0 to x30, sp, and pc at 32.
	__u64 registers[STACK_REGISTERS];
	// The stack in use; then the one that it was entered from, if that is known.
	struct stack_segment segments[STACK_SEGMENTS];
	__u64 resident; // bit N: page N was read; any other page holds nothing
	__u32 flags;
	__u32 page_count;
	// Where a goroutine left its own stack for the system stack. 0 if none is running.
	__u64 goroutine_sp, goroutine_pc;
	// The instructions around the program counter: generated code is in no file.
	__u64 code_address;
	__u8 code[STACK_CODE_SIZE];
};

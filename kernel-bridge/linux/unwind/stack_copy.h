// A user stack as the BPF programs copy it. Shared by them and the unwinder.
#pragma once

#include <linux/types.h>

#define STACK_PAGE_SIZE 4096
#define STACK_MAX_PAGES 64
#define STACK_SEGMENTS 3
#define STACK_REGISTERS 33
#define STACK_CODE_SIZE 128

enum {
	STACK_IN_SYSCALL = 0x1, // the program counter is just past a system call instruction
	STACK_32_BIT = 0x2,
	STACK_HAS_CODE = 0x4, // `code_address` and `code` are set
	STACK_IS_GO = 0x8, // `go` is set
};

// A run of bytes. Each keeps its place within its page, and the rest of the page holds nothing.
struct stack_segment {
	__u64 address;
	__u32 size;
	__u32 first_page; // among those that follow the struct stack_copy
};

// A thread of Go's runtime runs goroutines on their own stacks, and the rest on a system stack.
struct stack_go_thread {
	__u64 low, high; // the stack of its goroutine; both 0 if it has none
	__u64 sp, pc, link; // where that goroutine last left its stack
	__u64 system_sp; // where the thread last left the system stack
};

struct stack_copy {
	// By DWARF number. x86-64: 0 to 15, and rip at 16. arm64: x0 to x30, sp, and pc at 32.
	__u64 registers[STACK_REGISTERS];
	// The stack in use, and those that it was entered from. Any can be empty.
	struct stack_segment segments[STACK_SEGMENTS];
	__u64 resident; // bit N: page N was read; any other page holds nothing
	__u32 flags;
	__u32 page_count;
	struct stack_go_thread go;
	// The instructions around the program counter: generated code is in no file.
	__u64 code_address;
	__u8 code[STACK_CODE_SIZE];
};

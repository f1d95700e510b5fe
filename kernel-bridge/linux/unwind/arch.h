// What the unwinder must know about the processor. One arch_*.c file implements it.
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel-bridge/linux/unwind/frame_rule.h"

// Registers go by DWARF number.
#if defined(__x86_64__)
#define ARCH_MACHINE EM_X86_64
#define ARCH_MACHINE_32 EM_386
#define ARCH_RESULT 0
#define ARCH_FP 6
#define ARCH_SP 7
#define ARCH_PC 16
#define ARCH_LINK 16 // where DWARF keeps the return address
#define ARCH_CALL_PUSHES 1 // words
#define ARCH_GO_LOCALS 0 // from the stack pointer
#define ARCH_GO_SAVED_SP 40 // where asmcgocall notes it, if it stays on its stack
#define ARCH_CODE_ADDRESS_MASK UINT64_MAX
#elif defined(__aarch64__)
#define ARCH_MACHINE EM_AARCH64
#define ARCH_MACHINE_32 EM_NONE // 32-bit Arm has tables of another kind
#define ARCH_RESULT 0
#define ARCH_FP 29
#define ARCH_SP 31
#define ARCH_PC 32
#define ARCH_LINK 30
#define ARCH_CALL_PUSHES 0
#define ARCH_GO_LOCALS 16
#define ARCH_GO_SAVED_SP 8
#define ARCH_CODE_ADDRESS_MASK ((UINT64_C(1) << 48) - 1) // drops pointer authentication
#else
#error "the unwinder supports x86-64 and arm64"
#endif

// Gives our number for a register of 32-bit code, or STACK_REGISTERS if it has none.
static inline uint64_t arch_register_32(uint64_t number)
{
	static const uint8_t i386_registers[] = { 0, 2, 1, 3, ARCH_SP, ARCH_FP, 4, 5, ARCH_PC };
	return number < sizeof(i386_registers) ? i386_registers[number] : STACK_REGISTERS;
}

// A run of instructions.
struct code {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
	bool is_32_bit;
};

static inline int32_t code_word_size(struct code code)
{
	return code.is_32_bit ? 4 : 8;
}

// The registers that make up a frame. All others are ROLE_OTHER.
enum role {
	ROLE_SP,
	ROLE_FP,
	ROLE_LINK,
	ROLE_OTHER
};

struct effect {
	enum {
		EFFECT_SET, // value = base + offset
		EFFECT_LOAD, // value = *(base + offset)
		EFFECT_STORE, // *(base + offset) = value
	} kind;
	enum role value, base;
	int32_t offset;
};

struct instruction {
	enum {
		FLOW_NEXT,
		FLOW_CALL,
		FLOW_BRANCH, // to the next instruction or by `distance`
		FLOW_JUMP, // by `distance`
		FLOW_INDIRECT, // a jump to an unknown place: a switch, or a tail call
		FLOW_RETURN, // or a certain tail call
		FLOW_TRAP,
	} flow;
	size_t size;
	int64_t distance; // from this instruction's start
	struct effect effects[4];
	size_t effect_count;
};

static inline void instruction_add(struct instruction *instruction, struct effect effect)
{
	instruction->effects[instruction->effect_count++] = effect;
}

// Gives FLOW_TRAP for what is cut short or is no instruction. `at` is less than code.size.
void arch_decode(struct code code, size_t at, struct instruction *instruction_ret);

// Whether the bytes at `at` look like a function's first instruction.
bool arch_starts_function(struct code code, size_t at);

// False if the instruction before `at` is certainly no call.
bool arch_may_follow_call(struct code code, size_t at);
// Whether `at` is where a C library's clone() sets off a new thread.
bool arch_starts_thread(struct code code, size_t at);
// Whether `at` is among the instructions of clone() that both threads run.
bool arch_is_in_clone(struct code code, size_t at);
// Whether `at` is in, or just past, the instructions that return from a signal handler.
bool arch_is_in_sigreturn(struct code code, size_t at);

// Counts the places that set the frame pointer up.
size_t arch_count_frame_records(struct code code);
// Whether the code is V8's built-in functions, which keep frame pointers like its generated code.
bool arch_is_v8(struct code code);

// Restores the registers that the kernel saved for a signal handler.
void arch_signal_rule(struct frame_rule *rule_ret);
// Leaves a Go function whose stack pointer has moved `frame_size` bytes since its entry.
void arch_go_rule(int32_t frame_size, struct frame_rule *rule_ret);

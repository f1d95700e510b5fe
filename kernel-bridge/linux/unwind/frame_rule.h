// How to get from a frame to its caller's at one instruction, whichever source said so.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernel-bridge/linux/unwind/stack_copy.h"

// CFA is DWARF's canonical frame address: the caller's stack pointer at the call.
enum value_kind {
	VALUE_UNCHANGED,
	VALUE_UNDEFINED,
	VALUE_CFA, // CFA + offset
	VALUE_AT_CFA, // stored at that address
	VALUE_REGISTER, // base + offset
	VALUE_AT_REGISTER,
	VALUE_EXPRESSION, // the result of expressions[offset], which is `size` bytes long
	VALUE_AT_EXPRESSION,
};

struct value_rule {
	uint8_t kind; // enum value_kind
	uint8_t target; // the register that this rule restores
	union {
		uint16_t base;
		uint16_t size;
	};
	int32_t offset;
};

enum frame_kind {
	FRAME_UNKNOWN,
	FRAME_ORDINARY,
	FRAME_OUTERMOST,
	FRAME_AS_IF_GENERATED, // the code is not at hand, and keeps frame pointers
	FRAME_CLONE, // ordinary in the parent, outermost in the new thread
	// The functions in which Go's runtime changes stacks.
	FRAME_GO_SYSTEM_CALL, // goes to the system stack, and will return
	FRAME_GO_GROW, // the same, called by a function that needs a larger stack
	FRAME_GO_CLOCK, // borrows the system stack to call the vDSO, on arm64
	FRAME_GO_PARK, // goes to the system stack for good
	FRAME_GO_SCHEDULE, // chooses another goroutine
	FRAME_GO_RESUME, // jumps to a goroutine
	FRAME_GO_CALLBACK, // goes from C code to a goroutine, and will return
};

enum {
	FRAME_NOT_CALLED = 0x1, // its address was planted as a return address: no call precedes it
	FRAME_INTERRUPTS = 0x2, // its "caller" was interrupted, and made no call
	FRAME_INFERRED = 0x4, // no table vouches for the rule
	FRAME_CLOBBERS =
		0x8, // of the registers that it does not restore, only the frame pointer survives
	FRAME_TENTATIVE = 0x10, // if it does not lead to code, the frame pointer is right
};

struct frame_rule {
	const uint8_t *expressions;
	uint8_t kind; // enum frame_kind
	uint8_t flags;
	uint8_t count;
	struct value_rule cfa, return_address;
	struct value_rule registers[STACK_REGISTERS]; // last: a cached copy ends after `count`
};

static inline size_t frame_rule_size(const struct frame_rule *rule)
{
	return offsetof(struct frame_rule, registers) + rule->count * sizeof(rule->registers[0]);
}

static inline struct value_rule value_from_register(unsigned base, int32_t offset)
{
	return (struct value_rule){ .kind = VALUE_REGISTER, .base = base, .offset = offset };
}

static inline struct value_rule value_at_cfa(int32_t offset)
{
	return (struct value_rule){ .kind = VALUE_AT_CFA, .offset = offset };
}

static inline void frame_rule_init(struct frame_rule *rule, enum frame_kind kind, unsigned flags)
{
	*rule = (struct frame_rule){ .kind = kind, .flags = flags };
}

static inline void frame_rule_restore(struct frame_rule *rule, unsigned target,
				      struct value_rule value)
{
	value.target = target;
	if (value.kind != VALUE_UNCHANGED)
		rule->registers[rule->count++] = value;
}

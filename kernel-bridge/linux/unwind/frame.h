// The registers of one frame, and the copied stack that they point into.
#pragma once

#include <string.h>

#include "kernel-bridge/linux/unwind/frame_rule.h"
#include "protocol/profilerd_records.h"

struct frame {
	const struct stack_copy *stack;
	uint64_t registers[STACK_REGISTERS];
	uint64_t word_mask; // has 32 or 64 ones
	uint64_t known; // bit N: registers[N] means something
	uint64_t spilled; // bit N: it is the address of the value; most are never needed
	enum profilerd_stack_end failure; // why the last function that returned false did
};

static inline bool frame_fail(struct frame *frame, enum profilerd_stack_end failure)
{
	frame->failure = failure;
	return false;
}

// Returns the segment that holds `address`, or NULL.
static inline const struct stack_segment *frame_segment(const struct frame *frame, uint64_t address)
{
	for (size_t i = 0; i < STACK_SEGMENTS; i++) {
		const struct stack_segment *segment = &frame->stack->segments[i];
		if (address - segment->address < segment->size)
			return segment;
	}
	return NULL;
}

static inline bool frame_read(struct frame *frame, uint64_t address, uint64_t *word_ret)
{
	const struct stack_copy *stack = frame->stack;
	const struct stack_segment *segment = frame_segment(frame, address);
	if (!segment || segment->size - (address - segment->address) < sizeof(*word_ret))
		return frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	size_t at = (size_t)segment->first_page * STACK_PAGE_SIZE +
		    (address - (segment->address & -STACK_PAGE_SIZE));
	size_t first = at / STACK_PAGE_SIZE, last = (at + sizeof(*word_ret) - 1) / STACK_PAGE_SIZE;
	if (last >= stack->page_count || !(stack->resident >> first & stack->resident >> last & 1))
		return frame_fail(frame, PROFILERD_STACK_NOT_COPIED);
	memcpy(word_ret, (const uint8_t *)(stack + 1) + at, sizeof(*word_ret));
	*word_ret &= frame->word_mask;
	return true;
}

static inline bool frame_register(struct frame *frame, uint64_t number, uint64_t *value_ret)
{
	if (number >= STACK_REGISTERS || !(frame->known >> number & 1))
		return frame_fail(frame, PROFILERD_STACK_NO_RULES);
	*value_ret = frame->registers[number];
	return !(frame->spilled >> number & 1) || frame_read(frame, *value_ret, value_ret);
}

// Turns `frame` into its caller's. Adds the expression steps that it took to *work.
bool frame_leave(struct frame *frame, const struct frame_rule *rule, size_t *work);

// kperf's samples. The first block of one has the kernel stack, and a later block the user stack.
#include <string.h>

#include "base/cleanup.h"
#include "kernel-bridge/darwin/parser.h"

static struct kd_user_stack *hold(struct kd_user_stack *stack)
{
	if (stack)
		stack->holders++;
	return stack;
}

static struct kd_user_stack *await_user_stack(struct kd_trail *trail)
{
	if (!trail->awaited)
		trail->awaited = hold(calloc(1, sizeof(*trail->awaited)));
	return trail->awaited;
}

// The last frame is a register's value, not a caller.
static uint32_t caller_count(const struct kd_frames *frames)
{
	if (!frames->is_present || !frames->count)
		return 0;
	return MIN(frames->count - 1, frames->received);
}

static struct kd_stack *create_stack(const struct kd_frames *kernel, struct kd_user_stack *user,
				     bool in_system_call)
{
	uint32_t count = kernel ? MIN(caller_count(kernel), KD_MAX_KERNEL_FRAMES) : 0;
	struct kd_stack *stack = malloc(sizeof(*stack) + count * sizeof(uint64_t));
	if (!stack)
		return NULL;
	*stack = (struct kd_stack){ hold(user), in_system_call, count };
	if (count)
		memcpy(stack->kernel_frames, kernel->items, count * sizeof(uint64_t));
	return stack;
}

struct kd_stack *kd_take_wait_stack(struct kd_trail *trail)
{
	if (trail->last_event || !trail->awaited)
		return TAKE_PTR(trail->last_event);
	return create_stack(NULL, trail->awaited, trail->call);
}

static void add_sample(struct kd_parser *parser, struct kd_stack *stack,
		       const struct kd_record *end)
{
	struct kd_fact *fact = stack ? kd_parser_add_at(parser, KD_FACT_SAMPLE, end) : NULL;
	parser->skipped += !stack;
	if (fact)
		fact->stack = stack;
	else
		kd_stack_destroy(stack);
}

static void take_first_block(struct kd_parser *parser, const struct kd_block *block,
			     struct kd_trail *trail, const struct kd_record *end)
{
	struct kd_user_stack *user =
		block->samplers & KD_SAMPLER_USER_STACK ? await_user_stack(trail) : NULL;
	struct kd_stack *stack = create_stack(&block->kernel, user, trail->call);
	if (block->follows_wait) {
		struct kd_fact *wakeup = kd_facts_find(&parser->facts, TAKE(trail->wakeup, 0));
		kd_stack_destroy(wakeup ? wakeup->stack : stack);
		if (wakeup)
			wakeup->stack = stack;
		trail->has_waited = true;
	} else if (block->flags & KD_SAMPLE_NOT_IN_INTERRUPT) {
		kd_stack_destroy(trail->last_event);
		trail->last_event = stack;
	} else {
		add_sample(parser, stack, end);
		trail->owes_samples = true;
	}
}

static void fill_user_stack(struct kd_user_stack *stack, const struct kd_frames *frames)
{
	uint32_t count = frames->flags & KD_STACK_VALID ? caller_count(frames) : 0;
	stack->has_arrived = true;
	stack->end = PROFILERD_STACK_NOT_COPIED;
	if (!count || !(stack->frames = malloc(count * sizeof(uint64_t))))
		return;
	memcpy(stack->frames, frames->items, count * sizeof(uint64_t));
	stack->count = count;
	if (frames->received < frames->count)
		return;
	stack->link = frames->items[count];
	stack->end = frames->flags & KD_STACK_TRUNCATED ? PROFILERD_STACK_TOO_DEEP
							: PROFILERD_STACK_WHOLE;
}

static void take_user_stack(struct kd_parser *parser, const struct kd_block *block,
			    struct kd_trail *trail, const struct kd_record *end)
{
	struct kd_user_stack *user = await_user_stack(trail);
	if (!user)
		return;
	fill_user_stack(user, &block->user);
	if (trail->owes_samples)
		kd_parser_add_at(parser, KD_FACT_USER_STACK_ARRIVED, end);
	else if (parser->takes_event_samples && !trail->has_waited)
		add_sample(parser, create_stack(NULL, user, false), end);
	kd_stack_destroy(TAKE_PTR(trail->last_event));
	kd_user_stack_release(TAKE_PTR(trail->awaited));
	trail->owes_samples = trail->has_waited = false;
	// Some calls return through a continuation, and write no record of their end.
	trail->call = 0;
}

static void end_block(struct kd_parser *parser, struct kd_cpu *cpu, const struct kd_record *record)
{
	struct kd_block *block = &cpu->block;
	bool is_idle = record->args[1] & 1;
	block->tid = 0;
	if (is_idle)
		kd_parser_note_idle(parser, record->tid);
	if (is_idle || !(block->samplers & (KD_SAMPLER_KERNEL_STACK | KD_SAMPLER_USER_STACK)))
		return;
	struct kd_trail *trail = kd_parser_own_trail(parser, cpu, record);
	if (!trail) {
		parser->skipped++;
		return;
	}
	if (block->flags || block->kernel.is_present)
		take_first_block(parser, block, trail, record);
	if (block->user.is_present)
		take_user_stack(parser, block, trail, record);
}

static void begin_block(struct kd_cpu *cpu, const struct kd_record *record)
{
	struct kd_block *block = &cpu->block;
	block->tid = record->tid;
	block->samplers = (uint32_t)record->args[0];
	block->flags = (uint32_t)record->args[3];
	block->follows_wait = TAKE(cpu->waited, 0) == record->tid;
	block->kernel.is_present = block->user.is_present = false;
}

static void begin_frames(struct kd_frames *frames, const struct kd_record *record)
{
	frames->is_present = true;
	frames->flags = (uint32_t)record->args[0];
	frames->count = (uint32_t)MIN(record->args[1], ARRAY_SIZE(frames->items));
	frames->received = 0;
	if (frames->count < record->args[1])
		frames->flags |= KD_STACK_TRUNCATED;
}

// Frames beyond the count are those of Swift's asynchronous callers.
static inline void add_frames(struct kd_frames *frames, const struct kd_record *record)
{
	if (!frames->is_present || frames->received >= frames->count)
		return;
	memcpy(&frames->items[frames->received], record->args, sizeof(record->args));
	frames->received += ARRAY_SIZE(record->args);
}

static inline void note_owner(struct kd_parser *parser, struct kd_cpu *cpu, uint64_t pid,
			      const struct kd_record *record)
{
	struct kd_trail *trail = kd_parser_own_trail(parser, cpu, record);
	if (!trail || TAKE(trail->has_owner, true))
		return;
	struct kd_fact *fact = kd_parser_add(parser, KD_FACT_OWNER);
	if (!fact)
		return;
	fact->tid = record->tid;
	fact->args[0] = pid;
}

static void on_thread_info(struct kd_parser *parser, struct kd_cpu *cpu,
			   const struct kd_record *record)
{
	// A thread is believed only about itself.
	if (record->args[1] != record->tid) {
		cpu->block.tid = 0;
		return;
	}
	if (record->args[3] & KD_RUN_MODE_IDLE)
		kd_parser_note_idle(parser, record->tid);
	note_owner(parser, cpu, record->args[0], record);
	if (parser->takes_values)
		kd_parser_pass_on(parser, KD_FACT_VALUES, record);
}

static inline void parse_in_block(struct kd_parser *parser, struct kd_cpu *cpu,
				  const struct kd_record *record)
{
	switch (record->id) {
	case KD_USER_FRAMES:
		add_frames(&cpu->block.user, record);
		break;
	case KD_KERNEL_FRAMES:
		add_frames(&cpu->block.kernel, record);
		break;
	case KD_USER_STACK:
		begin_frames(&cpu->block.user, record);
		break;
	case KD_KERNEL_STACK:
		begin_frames(&cpu->block.kernel, record);
		break;
	case KD_THREAD_INFO:
		on_thread_info(parser, cpu, record);
		break;
	case KD_THREAD_HOLDS:
	case KD_THREAD_TIMES:
	case KD_TASK_VALUES:
		if (parser->takes_values)
			kd_parser_pass_on(parser, KD_FACT_VALUES, record);
		break;
	case KD_SAMPLE | KD_END:
		end_block(parser, cpu, record);
		break;
	default:
		break;
	}
}

void kd_parse_sample_record(struct kd_parser *parser, struct kd_cpu *cpu,
			    const struct kd_record *record)
{
	if (record->id == (KD_SAMPLE | KD_START))
		begin_block(cpu, record);
	else if (record->id == KD_WAIT_SAMPLE)
		cpu->waited = record->tid;
	else if (record->id == KD_SWITCHED_TO && record->args[0] == record->tid)
		note_owner(parser, cpu, record->args[1], record);
	else if (cpu->block.tid == record->tid)
		parse_in_block(parser, cpu, record);
}

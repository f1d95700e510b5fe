// Samples and off-CPU stacks, each from its kernel half and its user half.
#include "base/cleanup.h"
#include "kernel-bridge/darwin/apply.h"

#define MAX_HELD_SAMPLES 4096 // of one thread
#define MAX_FRAMES (KD_MAX_KERNEL_FRAMES + KD_MAX_USER_FRAMES)

static bool has_user_mode(const struct kd_task *task)
{
	return !kd_is_stand_in(task) && !(task->thread.flags & PROFILERD_TASK_KERNEL);
}

static bool is_user_address(uint64_t address)
{
	return address > 1 && address < KD_USER_ADDRESS_END;
}

struct joined_stack {
	struct bridge_stack stack;
	const struct image *image; // of the last user frame
	uint64_t frames[MAX_FRAMES];
};

static inline bool add_user_frame(struct kd_decoder *decoder, struct team *team,
				  struct joined_stack *joined, uint64_t frame)
{
	if (!is_user_address(frame))
		return false;
	uint64_t address = frame - (joined->stack.frame_count > joined->stack.kernel_frames);
	const struct image *image = joined->image;
	if (!image || address < image->start || address >= image->end)
		joined->image = kd_cover_address(decoder, team, address);
	joined->frames[joined->stack.frame_count] = frame;
	joined->stack.frame_count += joined->image != NULL;
	return joined->image;
}

static enum profilerd_stack_end add_user_frames(struct kd_decoder *decoder, struct team *team,
						struct joined_stack *joined,
						const struct kd_stack *stack)
{
	const struct kd_user_stack *user = stack->user;
	for (uint32_t i = 0; i < user->count; i++) {
		// A thread's outermost frame can return to 0.
		if (!add_user_frame(decoder, team, joined, user->frames[i]))
			return !user->frames[i] && i && i + 1 == user->count
				       ? user->end
				       : PROFILERD_STACK_BAD_FRAME;
		// The stub of a system call has no frame, so the chain of frames skips its caller.
		if (i == 0 && stack->in_system_call && is_user_address(user->link) &&
		    (user->count == 1 || user->frames[1] != user->link))
			add_user_frame(decoder, team, joined, user->link);
	}
	return user->end;
}

static void join(struct kd_decoder *decoder, const struct kd_task *task,
		 const struct kd_stack *stack, struct joined_stack *joined)
{
	uint32_t count = 0;
	for (; count < stack->kernel_count && stack->kernel_frames[count] > KD_KERNEL_ADDRESS_START;
	     count++)
		joined->frames[count] = stack->kernel_frames[count];
	joined->image = NULL;
	joined->stack = (struct bridge_stack){ joined->frames, count, count,
					       .period_ns = decoder->sample_period_ns };
	if (task->thread.flags & PROFILERD_TASK_KERNEL)
		return;
	joined->stack.end = has_user_mode(task) && stack->user && stack->user->has_arrived
				    ? add_user_frames(decoder, task->thread.team, joined, stack)
				    : PROFILERD_STACK_NOT_COPIED;
}

static void tell_sample(struct kd_decoder *decoder, const struct kd_task *task,
			const struct kd_stack *stack, uint32_t cpu)
{
	struct joined_stack joined;
	join(decoder, task, stack, &joined);
	CENSUS_TELL(&decoder->keeper, SAMPLE, .cpu = cpu, .thread = &task->thread,
		    .stack = &joined.stack);
}

void kd_release_samples(struct kd_decoder *decoder, struct kd_task *task)
{
	if (!task->held.count)
		return;
	for (size_t i = 0; i < task->held.count; i++) {
		tell_sample(decoder, task, task->held.items[i].stack, task->held.items[i].cpu);
		kd_stack_destroy(task->held.items[i].stack);
	}
	task->held.count = 0;
	TAILQ_REMOVE(&decoder->holding, task, in_holding);
}

void kd_release_samples_held_since(struct kd_decoder *decoder, int64_t time)
{
	struct kd_task *task;
	while ((task = TAILQ_FIRST(&decoder->holding)) && task->held_since <= time)
		kd_release_samples(decoder, task);
}

static bool hold(struct kd_decoder *decoder, struct kd_task *task, struct kd_fact *fact)
{
	if (task->held.count == MAX_HELD_SAMPLES)
		kd_release_samples(decoder, task);
	if (ARRAY_PUSH(&task->held, (struct kd_held_sample){ fact->stack, fact->cpu }) < 0)
		return false;
	fact->stack = NULL;
	if (task->held.count == 1) {
		task->held_since = decoder->keeper.now;
		TAILQ_INSERT_TAIL(&decoder->holding, task, in_holding);
	}
	return true;
}

// A sample whose user stack is very late is told late too, rather than without it.
void kd_on_sample(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_task_or_stand_in(decoder, fact->tid);
	if (task == &decoder->idle ||
	    (!kd_is_stand_in(task) &&
	     !kd_team_is_wanted(decoder, task->thread.team, B_SYSTEM_PROFILER_SAMPLING_EVENTS)))
		return;
	const struct kd_user_stack *user = fact->stack->user;
	if (!has_user_mode(task) || !user || user->has_arrived || !hold(decoder, task, fact))
		tell_sample(decoder, task, fact->stack, fact->cpu);
}

void kd_on_user_stack_arrived(struct kd_decoder *decoder, struct kd_fact *fact)
{
	struct kd_task *task = kd_find_task(decoder, fact->tid);
	if (task)
		kd_release_samples(decoder, task);
}

static bool tell_blocked_stack(struct kd_decoder *decoder, const struct kd_task *task,
			       const struct kd_stack *stack)
{
	struct joined_stack joined;
	join(decoder, task, stack, &joined);
	if (joined.stack.frame_count)
		CENSUS_TELL(&decoder->keeper, BLOCKED_STACK, .cpu = task->thread.cpu,
			    .thread = &task->thread, .stack = &joined.stack);
	return joined.stack.frame_count;
}

// A wait that was too short to be sampled gets the stack of the thread's last for the same thing.
void kd_end_wait(struct kd_decoder *decoder, struct kd_task *task, const struct kd_stack *stack,
		 struct bridge_wakeup *wakeup)
{
	uint64_t key = task->thread.wait_object->key;
	wakeup->duration_ns = decoder->keeper.now - task->blocked_at;
	wakeup->slot = key % KD_WAIT_SLOTS;
	wakeup->inferred = !stack || !tell_blocked_stack(decoder, task, stack);
	if (!wakeup->inferred)
		task->slot_keys[wakeup->slot] = key;
	else if (!task->wait || task->slot_keys[wakeup->slot] != key)
		wakeup->slot = PROFILERD_NO_STACK_SLOT;
}

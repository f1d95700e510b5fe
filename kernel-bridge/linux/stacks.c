#include "kernel-bridge/linux/stacks.h"

#include <string.h>

#include "kernel-bridge/linux/capture.h"
#include "kernel-bridge/linux/unwind/unwind.h"

struct code_finder {
	struct capture *capture;
	const struct team *team;
};

static void find_code(void *context, uint64_t address, struct unwind_code *code_ret)
{
	const struct code_finder *finder = context;
	const struct team *team = finder->team;
	size_t index = team_image_index(team, address);
	if (index == team->images.count || team->images.items[index]->start > address) {
		*code_ret = (struct unwind_code){ .kind = UNWIND_UNMAPPED };
		return;
	}
	const struct image *image = team->images.items[index];
	*code_ret = (struct unwind_code){ .start = image->start,
					  .end = image->end,
					  .file_offset = image->file_offset };
	if (image->file)
		code_ret->kind = files_rules(finder->capture, image->file, &code_ret->rules);
	else
		code_ret->kind =
			image->type == B_ADD_ON_IMAGE ? UNWIND_GENERATED : UNWIND_UNREADABLE;
}

// At a switch, the stack begins with our own hook and the scheduler. The kernel leaves both out of
// a sleeping thread's stack, and the two kinds should match.
static uint32_t copy_blocked_frames(uint64_t *out, const struct stack_record *record,
				    struct address_range scheduler)
{
	uint32_t count = 0;
	bool is_past_hook = false;
	for (uint32_t i = 0; i < record->kernel_frames; i++) {
		uint64_t frame = record->frames[i];
		if (frame < scheduler.start || frame >= scheduler.end) {
			out[count++] = frame;
		} else if (!is_past_hook) {
			is_past_hook = true;
			count = 0;
		}
	}
	if (count)
		out[0]--; // a return address, where a reader expects a program counter
	return count;
}

// A stack can lead into code whose mapping is not known yet, as when its reading is overdue. No
// reader could name such a frame, and an image must come before any sample in it.
static void cut_at_unknown_code(const struct team *team, struct bridge_stack *stack)
{
	for (uint32_t i = stack->kernel_frames; i < stack->frame_count; i++) {
		uint64_t address = stack->frames[i] - (i > stack->kernel_frames);
		size_t index = team_image_index(team, address);
		bool is_known =
			index < team->images.count && team->images.items[index]->start <= address;
		if (!is_known && (int64_t)address >= 0)
			stack->frame_count = i;
	}
}

bool stacks_unwind(struct capture *capture, struct task *task, const struct stack_record *record,
		   struct bridge_stack *stack_ret)
{
	uint64_t *frames = capture->frames;
	uint32_t count = record->kernel_frames;
	if (record->header.type == RECORD_BLOCKED_STACK)
		count = copy_blocked_frames(frames, record, capture->scheduler_text);
	else
		memcpy(frames, record->frames, count * sizeof(*frames));
	*stack_ret = (struct bridge_stack){ .frames = frames,
					    .frame_count = count,
					    .kernel_frames = count,
					    .period_ns = record->period_ns };

	struct process *process = process_of(task->thread.team);
	if (!record->has_user_stack || process->is_in_exec)
		return true;
	tasks_note_owner(capture, process, &record->owner);
	if (record->header.type == RECORD_SAMPLE && !capture->programs.samples_can_copy) {
		memcpy(frames + count, record->copy.registers,
		       record->user_frames * sizeof(*frames));
		stack_ret->frame_count += record->user_frames;
		stack_ret->end = PROFILERD_STACK_UNSUPPORTED;
		cut_at_unknown_code(&process->team, stack_ret);
		return true;
	}

	struct code_finder finder = { capture, &process->team };
	struct unwind_result result = unwind_stack(&(struct unwind_request){
		.stack = &record->copy,
		.find_code = find_code,
		.context = &finder,
		.frames = frames + count,
		.max_frames = BRIDGE_MAX_FRAMES - count,
	});
	stack_ret->frame_count += result.frame_count;
	stack_ret->end = result.end;
	if (result.end != PROFILERD_STACK_WHOLE)
		cut_at_unknown_code(&process->team, stack_ret);
	return !result.pending;
}

bool stacks_handle_sample(struct capture *capture, uint32_t cpu, const struct stack_record *record)
{
	struct task *task = capture_find_actor(capture, record->header.task);
	if (!task) {
		if (capture->tasks.is_whole && capture->tasks.sees_every_task)
			losses_add(&capture->losses, LOSS_SAMPLES, capture->keeper.now);
		return true;
	}
	struct bridge_stack stack;
	if (!stacks_unwind(capture, task, record, &stack))
		return false;
	if (task->linger_until)
		tasks_linger(capture, task);
	CENSUS_TELL(&capture->keeper, SAMPLE, .cpu = cpu, .thread = &task->thread, .stack = &stack);
	return true;
}

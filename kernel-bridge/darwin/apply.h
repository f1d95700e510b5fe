// What the files of the decoder's second half share. Each kd_on_ function applies a kind of fact.
#pragma once

#include <string.h>

#include "kernel-bridge/darwin/decoder.h"

#define KD_NEEDS_IMAGES                                                       \
	(B_SYSTEM_PROFILER_IMAGE_EVENTS | B_SYSTEM_PROFILER_SAMPLING_EVENTS | \
	 PROFILERD_OFFCPU_EVENTS)

#define KD_USER_ADDRESS_END ((uint64_t)1 << 47)
#define KD_KERNEL_ADDRESS_START ((uint64_t)0xffff << 48)

typedef void kd_fact_handler(struct kd_decoder *decoder, struct kd_fact *fact);

static inline struct kd_task *kd_find_task(const struct kd_decoder *decoder, uint64_t tid)
{
	return id_map_get(&decoder->tasks, tid);
}

static inline struct kd_task *kd_task_of(const struct thread *thread)
{
	return CONTAINER_OF(thread, struct kd_task, thread);
}

static inline bool kd_is_stand_in(const struct kd_task *task)
{
	return task->thread.slot <= STRANGER_THREAD_SLOT;
}

static inline struct kd_team *kd_find_team(const struct kd_decoder *decoder, int32_t pid)
{
	const struct team *team =
		census_find_team(&decoder->keeper.census, pid ?: KD_KERNEL_TASK_ID);
	return team && pid <= KD_MAX_PID ? kd_team_of(team) : NULL;
}

// Copies a name of up to KD_NAME_SIZE bytes, which need not end in a NUL.
static inline void kd_copy_name(char name[B_OS_NAME_LENGTH], const char *text)
{
	size_t length = strnlen(text, B_OS_NAME_LENGTH - 1);
	memmove(name, text, length);
	memset(name + length, 0, B_OS_NAME_LENGTH - length);
}

// decoder.c
void kd_tell_loss(struct kd_decoder *decoder, uint32_t flags, uint64_t count, int64_t start_time);

// tasks.c
kd_fact_handler kd_on_new_thread, kd_on_owner, kd_on_exec, kd_on_thread_name, kd_on_exit_status,
	kd_on_thread_gone, kd_on_survey_finding;
void kd_remove_task(struct kd_decoder *decoder, struct kd_task *task);
void kd_remove_all_tasks(struct kd_decoder *decoder);

// scheduling.c
kd_fact_handler kd_on_switch, kd_on_wakeup, kd_on_running;
uint8_t kd_haiku_priority(int mach_priority);
struct kd_task *kd_task_or_stand_in(struct kd_decoder *decoder, uint64_t tid);
// What a thread waits for that was found waiting. NULL when out of memory.
struct wait_entry *kd_unseen_wait(struct kd_decoder *decoder);
// Sets a state that was found, not followed.
void kd_adopt_state(struct kd_decoder *decoder, struct kd_task *task, uint8_t state);

// stacks.c
kd_fact_handler kd_on_sample, kd_on_user_stack_arrived;
// Tells the wait's stack, or finds a like one, and fills in the off-CPU members of `wakeup`.
void kd_end_wait(struct kd_decoder *decoder, struct kd_task *task, const struct kd_stack *stack,
		 struct bridge_wakeup *wakeup);
void kd_release_samples(struct kd_decoder *decoder, struct kd_task *task);
void kd_release_samples_held_since(struct kd_decoder *decoder, int64_t time);

// images.c
kd_fact_handler kd_on_image, kd_on_region_finding;
int kd_add_kernel_image(struct kd_decoder *decoder);
void kd_copy_images(struct kd_decoder *decoder, struct kd_team *team, const struct kd_team *parent);
void kd_free_images(struct kd_decoder *decoder, struct team *team); // Tells nothing.
void kd_need_regions(struct kd_decoder *decoder, struct kd_team *team);
// Returns an image that holds the address, after making one up if need be; NULL without room.
const struct image *kd_cover_address(struct kd_decoder *decoder, struct team *team,
				     uint64_t address);
void kd_free_files(struct kd_decoder *decoder);

// disk.c
kd_fact_handler kd_on_disk, kd_on_device_finding;
void kd_forget_requests(struct kd_decoder *decoder);
void kd_free_disks(struct kd_decoder *decoder);

// snapshots.c
kd_fact_handler kd_on_values, kd_on_snapshot_finding;
void kd_tell_sampled_snapshots(struct kd_decoder *decoder);

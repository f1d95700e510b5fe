#include "protocol/event_table.h"

#include <string.h>

#include "base/cursor.h"
#include "base/macros.h"

// Each macro describes a member of `struct S`, which is defined anew before each entry.
#define MEMBER(member, ...)                                            \
	{                                                              \
		.name = #member, .offset = offsetof(struct S, member), \
		.size = sizeof(((struct S *)0)->member), __VA_ARGS__   \
	}
#define INT(member) MEMBER(member, .type = FIELD_INT)
#define UINT(member) MEMBER(member, .type = FIELD_UINT)
#define ADDRESS(member) MEMBER(member, .type = FIELD_ADDRESS)
#define BOOL(member) MEMBER(member, .type = FIELD_BOOL)
#define STRING(member) MEMBER(member, .type = FIELD_STRING)
#define TIME(member) MEMBER(member, .type = FIELD_INT, .meaning = MEANS_TIME)
#define TEAM(member) MEMBER(member, .type = FIELD_INT, .meaning = MEANS_TEAM)
#define THREAD(member) MEMBER(member, .type = FIELD_INT, .meaning = MEANS_THREAD)
#define DEVICE(member) MEMBER(member, .type = FIELD_INT, .meaning = MEANS_DEVICE)
#define WAIT_OBJECT(member) MEMBER(member, .type = FIELD_UINT, .meaning = MEANS_WAIT_OBJECT)
#define OPTIONAL(member, bit)                                                  \
	MEMBER(member, .type = FIELD_UINT, .present_bit = PROFILERD_HAS_##bit, \
	       .companion_offset = offsetof(struct S, present))
#define FRAMES(member)                                                                      \
	{                                                                                   \
		.name = #member, .type = FIELD_FRAMES, .offset = offsetof(struct S, member) \
	}
#define TAIL_STRING(label, member, skipped)                                                 \
	{                                                                                   \
		.name = #label, .type = FIELD_STRING, .offset = offsetof(struct S, member), \
		.skipped_strings = (skipped)                                                \
	}
#define FIELDS(...)                  \
	(const struct event_field[]) \
	{                            \
		__VA_ARGS__,         \
		{                    \
			0            \
		}                    \
	}
#define DESCRIBE(label, subscription_flag, ...)                                  \
	{                                                                        \
#label, subscription_flag, sizeof(struct S), FIELDS(__VA_ARGS__) \
	}

enum {
	TEAMS = B_SYSTEM_PROFILER_TEAM_EVENTS,
	THREADS = B_SYSTEM_PROFILER_THREAD_EVENTS,
	IMAGES = B_SYSTEM_PROFILER_IMAGE_EVENTS,
	SAMPLES = B_SYSTEM_PROFILER_SAMPLING_EVENTS,
	SCHED = B_SYSTEM_PROFILER_SCHEDULING_EVENTS,
	IO = B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS,
	OFFCPU = PROFILERD_OFFCPU_EVENTS,
	SNAPSHOTS = PROFILERD_SNAPSHOT_EVENTS,
};

// clang-format off
#define S system_profiler_image_info
static const struct event_field image_info[] = {
	INT(id), INT(type), INT(sequence), INT(init_order), ADDRESS(init_routine),
	ADDRESS(term_routine), INT(device), INT(node), STRING(name), ADDRESS(text), ADDRESS(data),
	INT(text_size), INT(data_size), INT(api_version), INT(abi), { 0 },
};
#undef S

static const struct event_description events[] = {
#define S system_profiler_team_added
	[B_SYSTEM_PROFILER_TEAM_ADDED] = DESCRIBE(
		team_added, TEAMS, TEAM(team), UINT(args_offset), TAIL_STRING(name, name, 0),
		TAIL_STRING(args, name, 1)),
#undef S
#define S system_profiler_team_removed
	[B_SYSTEM_PROFILER_TEAM_REMOVED] = DESCRIBE(
		team_removed, TEAMS, TEAM(team)),
#undef S
#define S system_profiler_team_exec
	[B_SYSTEM_PROFILER_TEAM_EXEC] = DESCRIBE(
		team_exec, TEAMS, TEAM(team), STRING(thread_name), TAIL_STRING(args, args, 0)),
#undef S
#define S system_profiler_thread_added
	[B_SYSTEM_PROFILER_THREAD_ADDED] = DESCRIBE(
		thread_added, THREADS, TEAM(team), THREAD(thread), STRING(name)),
#undef S
#define S system_profiler_thread_removed
	[B_SYSTEM_PROFILER_THREAD_REMOVED] = DESCRIBE(
		thread_removed, THREADS, TEAM(team), THREAD(thread)),
#undef S
#define S system_profiler_image_added
	[B_SYSTEM_PROFILER_IMAGE_ADDED] = DESCRIBE(
		image_added, IMAGES, TEAM(team), MEMBER(info, .type = FIELD_STRUCT,
		.members = image_info)),
#undef S
#define S system_profiler_image_removed
	[B_SYSTEM_PROFILER_IMAGE_REMOVED] = DESCRIBE(
		image_removed, IMAGES, TEAM(team), INT(image)),
#undef S
#define S system_profiler_samples
	[B_SYSTEM_PROFILER_SAMPLES] = DESCRIBE(
		samples, SAMPLES, THREAD(thread), FRAMES(samples)),
#undef S
#define S system_profiler_thread_scheduled
	[B_SYSTEM_PROFILER_THREAD_SCHEDULED] = DESCRIBE(
		thread_scheduled, SCHED, TIME(time), THREAD(thread), THREAD(previous_thread),
		UINT(previous_thread_state), UINT(previous_thread_wait_object_type),
		WAIT_OBJECT(previous_thread_wait_object)),
#undef S
#define S system_profiler_thread_enqueued_in_run_queue
	[B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE] = DESCRIBE(
		thread_enqueued_in_run_queue, SCHED, TIME(time), THREAD(thread), UINT(priority)),
#undef S
#define S system_profiler_thread_removed_from_run_queue
	[B_SYSTEM_PROFILER_THREAD_REMOVED_FROM_RUN_QUEUE] = DESCRIBE(
		thread_removed_from_run_queue, SCHED, TIME(time), THREAD(thread)),
#undef S
#define S system_profiler_wait_object_info
	[B_SYSTEM_PROFILER_WAIT_OBJECT_INFO] = DESCRIBE(
		wait_object_info, SCHED, UINT(type), UINT(object), UINT(referenced_object),
		TAIL_STRING(name, name, 0)),
#undef S
#define S system_profiler_io_scheduler_added
	[B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED] = DESCRIBE(
		io_scheduler_added, IO, INT(scheduler), TAIL_STRING(name, name, 0)),
#undef S
#define S system_profiler_io_scheduler_removed
	[B_SYSTEM_PROFILER_IO_SCHEDULER_REMOVED] = DESCRIBE(
		io_scheduler_removed, IO, DEVICE(scheduler)),
#undef S
#define S system_profiler_io_request_scheduled
	[B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED] = DESCRIBE(
		io_request_scheduled, IO, TIME(time), DEVICE(scheduler), TEAM(team),
		THREAD(thread), UINT(request), INT(offset), UINT(length), BOOL(write),
		UINT(priority)),
#undef S
#define S system_profiler_io_request_finished
	[B_SYSTEM_PROFILER_IO_REQUEST_FINISHED] = DESCRIBE(
		io_request_finished, IO, TIME(time), DEVICE(scheduler), UINT(request), INT(status),
		UINT(transferred)),
#undef S
#define S system_profiler_io_operation_started
	[B_SYSTEM_PROFILER_IO_OPERATION_STARTED] = DESCRIBE(
		io_operation_started, IO, TIME(time), DEVICE(scheduler), UINT(request),
		UINT(operation), INT(offset), UINT(length), BOOL(write)),
#undef S
#define S system_profiler_io_operation_finished
	[B_SYSTEM_PROFILER_IO_OPERATION_FINISHED] = DESCRIBE(
		io_operation_finished, IO, TIME(time), DEVICE(scheduler), UINT(request),
		UINT(operation), INT(status), UINT(transferred)),
#undef S
};

static const struct event_description records[] = {
#define S profilerd_lost
	[PROFILERD_RECORD_LOST] = DESCRIBE(
		lost, 0, TIME(time), UINT(count), UINT(flags), UINT(place), TIME(start_time),
		TIME(end_time)),
#undef S
#define S profilerd_progress
	[PROFILERD_RECORD_PROGRESS] = DESCRIBE(
		progress, 0, TIME(time)),
#undef S
#define S profilerd_cpu_number
	[PROFILERD_RECORD_CPU_NUMBER] = DESCRIBE(
		cpu_number, 0, UINT(number)),
#undef S
#define S profilerd_team_detail
	[PROFILERD_RECORD_TEAM_DETAIL] = DESCRIBE(
		team_detail, TEAMS, TIME(time), TEAM(team), TIME(start_time), TEAM(parent),
		INT(inner_pid), UINT(uid), UINT(flags), TAIL_STRING(cgroup, cgroup, 0)),
#undef S
#define S profilerd_team_moved
	[PROFILERD_RECORD_TEAM_MOVED] = DESCRIBE(
		team_moved, TEAMS, TIME(time), TEAM(team), TAIL_STRING(cgroup, cgroup, 0)),
#undef S
#define S profilerd_team_exit
	[PROFILERD_RECORD_TEAM_EXIT] = DESCRIBE(
		team_exit, TEAMS, TEAM(team), TIME(end_time), INT(exit_code), INT(signal)),
#undef S
#define S profilerd_thread_detail
	[PROFILERD_RECORD_THREAD_DETAIL] = DESCRIBE(
		thread_detail, THREADS, TIME(time), THREAD(thread), TIME(start_time), UINT(state),
		WAIT_OBJECT(wait_object), UINT(priority), UINT(flags)),
#undef S
#define S profilerd_thread_renamed
	[PROFILERD_RECORD_THREAD_RENAMED] = DESCRIBE(
		thread_renamed, THREADS, TIME(time), THREAD(thread), STRING(name)),
#undef S
#define S profilerd_thread_exit
	[PROFILERD_RECORD_THREAD_EXIT] = DESCRIBE(
		thread_exit, THREADS, THREAD(thread), TIME(end_time)),
#undef S
#define S profilerd_image_detail
	[PROFILERD_RECORD_IMAGE_DETAIL] = DESCRIBE(
		image_detail, IMAGES, TIME(time), INT(image), UINT(size), UINT(file_offset),
		UINT(file), MEMBER(build_id, .type = FIELD_BYTES,
		.companion_offset = offsetof(struct S, build_id_size))),
#undef S
#define S profilerd_kernel_symbol
	[PROFILERD_RECORD_KERNEL_SYMBOL] = DESCRIBE(
		kernel_symbol, IMAGES, TIME(time), ADDRESS(address), UINT(size), TAIL_STRING(name,
		name, 0)),
#undef S
#define S profilerd_sample_detail
	[PROFILERD_RECORD_SAMPLE_DETAIL] = DESCRIBE(
		sample_detail, SAMPLES, TIME(time), UINT(kernel_frames), UINT(end)),
#undef S
#define S profilerd_waker
	[PROFILERD_RECORD_WAKER] = DESCRIBE(
		waker, SCHED, THREAD(waker)),
#undef S
#define S profilerd_supplied_switch
	[PROFILERD_RECORD_SUPPLIED_SWITCH] = DESCRIBE(
		supplied_switch, SCHED, { 0 }),
#undef S
#define S profilerd_wait_object_detail
	[PROFILERD_RECORD_WAIT_OBJECT_DETAIL] = DESCRIBE(
		wait_object_detail, SCHED, UINT(object), UINT(kind), ADDRESS(address),
		TAIL_STRING(syscall, strings, 0), TAIL_STRING(name, strings, 1)),
#undef S
#define S profilerd_io_detail
	[PROFILERD_RECORD_IO_DETAIL] = DESCRIBE(
		io_detail, IO, TIME(submit_time), UINT(operation), UINT(flags), UINT(length)),
#undef S
#define S profilerd_blocked_stack
	[PROFILERD_RECORD_BLOCKED_STACK] = DESCRIBE(
		blocked_stack, OFFCPU, TIME(time), THREAD(thread), UINT(kernel_frames), UINT(end),
		FRAMES(frames)),
#undef S
#define S profilerd_blocked_time
	[PROFILERD_RECORD_BLOCKED_TIME] = DESCRIBE(
		blocked_time, OFFCPU, THREAD(thread), INT(duration_ns), UINT(slot),
		BOOL(inferred)),
#undef S
#define S profilerd_thread_snapshot
	[PROFILERD_RECORD_THREAD_SNAPSHOT] = DESCRIBE(
		thread_snapshot, SNAPSHOTS, TIME(time), THREAD(thread), UINT(state), UINT(policy),
		UINT(priority), UINT(base_priority), UINT(user_ns), UINT(system_ns),
		OPTIONAL(read_bytes, IO_BYTES), OPTIONAL(write_bytes, IO_BYTES),
		OPTIONAL(runnable_ns, RUNNABLE_TIME), OPTIONAL(voluntary_switches, SWITCH_COUNTS),
		OPTIONAL(involuntary_switches, SWITCH_COUNTS), OPTIONAL(dispatch_queue,
		DISPATCH_QUEUE), OPTIONAL(max_priority, MAX_PRIORITY), OPTIONAL(cpu_usage,
		CPU_USAGE), OPTIONAL(run_mode, RUN_MODE), OPTIONAL(suspend_count, SUSPEND_COUNT),
		OPTIONAL(flags, FLAGS)),
#undef S
#define S profilerd_task_snapshot
	[PROFILERD_RECORD_TASK_SNAPSHOT] = DESCRIBE(
		task_snapshot, SNAPSHOTS, TIME(time), TEAM(team), UINT(terminated_user_ns),
		UINT(terminated_system_ns), UINT(pageins), UINT(resident_bytes),
		OPTIONAL(suspend_count, SUSPEND_COUNT), OPTIONAL(flags, FLAGS)),
#undef S
};
// clang-format on

const struct event_description *event_describe(const struct system_profiler_event_header *event)
{
	uint32_t record_type = event_record_type(event);
	const struct event_description *description = NULL;
	if (record_type && record_type < ARRAY_SIZE(records))
		description = &records[record_type];
	else if (event->event < ARRAY_SIZE(events))
		description = &events[event->event];
	bool usable = description && description->name && event->size >= description->minimum_size;
	return usable ? description : NULL;
}

const char *event_string(const struct system_profiler_event_header *event, size_t offset,
			 unsigned skipped)
{
	struct cursor cursor = cursor_over(profilerd_event_payload(event), event->size);
	cursor_take(&cursor, offset);
	for (unsigned i = 0; i < skipped; i++)
		cursor_string(&cursor);
	return cursor_string(&cursor) ?: "";
}

bool event_field_read(const struct event_field *field, size_t base,
		      const struct system_profiler_event_header *event,
		      struct field_value *value_ret)
{
	const uint8_t *payload = profilerd_event_payload(event);
	uint32_t companion;
	memcpy(&companion, payload + field->companion_offset, sizeof(companion));
	if (field->present_bit && !(companion & field->present_bit))
		return false;

	size_t offset = base + field->offset;
	struct cursor cursor = cursor_over(payload + offset, event->size - offset);
	*value_ret = (struct field_value){ .data = cursor.next };
	switch (field->type) {
	case FIELD_INT:
		value_ret->signed_number = cursor_int(&cursor, field->size);
		break;
	case FIELD_UINT:
	case FIELD_ADDRESS:
	case FIELD_BOOL:
		value_ret->number = cursor_uint(&cursor, field->size);
		break;
	case FIELD_STRING:
		if (!field->size)
			value_ret->data = event_string(event, offset, field->skipped_strings);
		value_ret->count = strnlen(value_ret->data, field->size ?: cursor.left);
		break;
	case FIELD_BYTES:
		value_ret->count = MIN(companion, field->size);
		break;
	case FIELD_FRAMES:
		value_ret->count = cursor.left / sizeof(profilerd_address);
		break;
	case FIELD_STRUCT:
		break;
	}
	return true;
}

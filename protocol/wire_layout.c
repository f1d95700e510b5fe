// Fails the build if a struct departs from Haiku's layout.
#include "protocol/profilerd_wire.h"

#define SIZE(name, size) _Static_assert(sizeof(struct system_profiler_##name) == (size), #name)
#define AT(name, member, offset)                                                    \
	_Static_assert(offsetof(struct system_profiler_##name, member) == (offset), \
		       #name "." #member)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the wire format is little-endian");

SIZE(buffer_header, 16);
AT(buffer_header, size, 8);

SIZE(event_header, 4);
AT(event_header, cpu, 1);
AT(event_header, size, 2);

SIZE(team_added, 8);
AT(team_added, args_offset, 4);
AT(team_added, name, 6);

SIZE(team_removed, 4);

SIZE(team_exec, 40);
AT(team_exec, thread_name, 4);
AT(team_exec, args, 36);

SIZE(thread_added, 40);
AT(thread_added, thread, 4);
AT(thread_added, name, 8);

SIZE(thread_removed, 8);
AT(thread_removed, thread, 4);

SIZE(image_info, 1104);
AT(image_info, type, 4);
AT(image_info, sequence, 8);
AT(image_info, init_order, 12);
AT(image_info, init_routine, 16);
AT(image_info, term_routine, 24);
AT(image_info, device, 32);
AT(image_info, node, 40);
AT(image_info, name, 48);
AT(image_info, text, 1072);
AT(image_info, data, 1080);
AT(image_info, text_size, 1088);
AT(image_info, data_size, 1092);
AT(image_info, api_version, 1096);
AT(image_info, abi, 1100);

SIZE(image_added, 1112);
AT(image_added, info, 8);

SIZE(image_removed, 8);
AT(image_removed, image, 4);

SIZE(samples, 8);
AT(samples, samples, 8);

SIZE(thread_scheduled, 32);
AT(thread_scheduled, thread, 8);
AT(thread_scheduled, previous_thread, 12);
AT(thread_scheduled, previous_thread_state, 16);
AT(thread_scheduled, previous_thread_wait_object_type, 18);
AT(thread_scheduled, previous_thread_wait_object, 24);

SIZE(thread_enqueued_in_run_queue, 16);
AT(thread_enqueued_in_run_queue, thread, 8);
AT(thread_enqueued_in_run_queue, priority, 12);

SIZE(thread_removed_from_run_queue, 16);
AT(thread_removed_from_run_queue, thread, 8);

SIZE(wait_object_info, 32);
AT(wait_object_info, object, 8);
AT(wait_object_info, referenced_object, 16);
AT(wait_object_info, name, 24);

SIZE(io_scheduler_added, 8);
AT(io_scheduler_added, name, 4);

SIZE(io_scheduler_removed, 4);

SIZE(io_request_scheduled, 56);
AT(io_request_scheduled, scheduler, 8);
AT(io_request_scheduled, team, 12);
AT(io_request_scheduled, thread, 16);
AT(io_request_scheduled, request, 24);
AT(io_request_scheduled, offset, 32);
AT(io_request_scheduled, length, 40);
AT(io_request_scheduled, write, 48);
AT(io_request_scheduled, priority, 49);

SIZE(io_request_finished, 40);
AT(io_request_finished, scheduler, 8);
AT(io_request_finished, request, 16);
AT(io_request_finished, status, 24);
AT(io_request_finished, transferred, 32);

SIZE(io_operation_started, 56);
AT(io_operation_started, scheduler, 8);
AT(io_operation_started, request, 16);
AT(io_operation_started, operation, 24);
AT(io_operation_started, offset, 32);
AT(io_operation_started, length, 40);
AT(io_operation_started, write, 48);

SIZE(io_operation_finished, 48);
AT(io_operation_finished, scheduler, 8);
AT(io_operation_finished, request, 16);
AT(io_operation_finished, operation, 24);
AT(io_operation_finished, status, 32);
AT(io_operation_finished, transferred, 40);

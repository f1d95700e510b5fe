// Block IO. A request is told whole, or shed whole.
#include "daemon/view/internal.h"

// Far more than devices hold at once: past it, the kernel has lost the ends of most.
#define MAX_OPEN_REQUESTS (1 << 18)

enum {
	REQUEST_TOLD = 1,
	REQUEST_SHED
};

void view_tell_devices(struct view *view)
{
	for (; view_has(view, IO) && view->device_count < view->census->devices.count;
	     view->device_count++) {
		const struct device *device = view->census->devices.items[view->device_count];
		size_t length = strnlen(device->name, sizeof(device->name));
		struct system_profiler_io_scheduler_added *added = view_put_event(
			view, B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED, 0, sizeof(*added) + length);
		added->scheduler = device->id;
		memcpy((char *)added + offsetof(struct system_profiler_io_scheduler_added, name),
		       device->name, length);
	}
}

// Flushes and discards are writes of length 0.
static uint64_t data_bytes(const struct bridge_io *io, uint64_t bytes)
{
	return io->kind == PROFILERD_IO_READ || io->kind == PROFILERD_IO_WRITE ? bytes : 0;
}

static void put_request(struct view *view, const struct bridge_event *event, bool is_own)
{
	const struct bridge_io *io = event->io;
	if (view_has(view, DETAILS)) {
		struct profilerd_io_detail *detail =
			view_put_detail(view, PROFILERD_RECORD_IO_DETAIL, sizeof(*detail));
		detail->operation = io->kind;
		detail->flags = io->flags;
		detail->submit_time = io->submit_time;
		detail->length = io->length;
	}
	struct system_profiler_io_request_scheduled *request =
		view_put_event(view, B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED, 0, sizeof(*request));
	request->time = view->time;
	request->scheduler = io->device->id;
	request->team = is_own ? event->thread->team->id : PROFILERD_KERNEL_TEAM;
	request->thread = is_own ? event->thread->id : PROFILERD_OUTSIDE_THREAD(event->cpu);
	request->request = io->request;
	request->offset = (int64_t)io->offset;
	request->length = data_bytes(io, io->length);
	request->write = io->kind != PROFILERD_IO_READ;
	request->priority = is_own ? event->thread->priority : B_NORMAL_PRIORITY;
}

void view_on_io_scheduled(struct view *view, const struct bridge_event *event)
{
	bool is_own = view_holds_thread(view, event->thread);
	if (!view_has(view, IO) || view->phase == VIEW_PREPARING ||
	    !(is_own || scope_is_everything(&view->scope)))
		return;
	bool has_room = view_has_room(view, CLASS_SCHEDULING);
	if (view->requests.count >= MAX_OPEN_REQUESTS)
		id_map_deinit(&view->requests);
	view_check(view, id_map_set_number(&view->requests, event->io->request,
					   has_room ? REQUEST_TOLD : REQUEST_SHED));
	if (!has_room) {
		view_shed(view, IO, 1);
		return;
	}
	view_tell_devices(view);
	put_request(view, event, is_own);
}

static void put_operation_started(struct view *view, const struct bridge_io *io)
{
	struct system_profiler_io_operation_started *started =
		view_put_event(view, B_SYSTEM_PROFILER_IO_OPERATION_STARTED, 0, sizeof(*started));
	started->time = view->time;
	started->scheduler = io->device->id;
	started->request = io->request;
	started->operation = io->operation;
	started->offset = (int64_t)io->offset;
	started->length = data_bytes(io, io->length);
	started->write = io->kind != PROFILERD_IO_READ;
}

static void put_operation_finished(struct view *view, const struct bridge_io *io)
{
	struct system_profiler_io_operation_finished *finished =
		view_put_event(view, B_SYSTEM_PROFILER_IO_OPERATION_FINISHED, 0, sizeof(*finished));
	finished->time = view->time;
	finished->scheduler = io->device->id;
	finished->request = io->request;
	finished->operation = io->operation;
	finished->status = io->status;
	finished->transferred = data_bytes(io, io->transferred);
}

static void put_request_finished(struct view *view, const struct bridge_io *io)
{
	struct system_profiler_io_request_finished *finished =
		view_put_event(view, B_SYSTEM_PROFILER_IO_REQUEST_FINISHED, 0, sizeof(*finished));
	finished->time = view->time;
	finished->scheduler = io->device->id;
	finished->request = io->request;
	finished->status = io->status;
	finished->transferred = data_bytes(io, io->transferred);
}

void view_on_io_progress(struct view *view, const struct bridge_event *event)
{
	uint64_t fate = id_map_get_number(&view->requests, event->io->request);
	if (event->type == BRIDGE_IO_FINISHED)
		id_map_remove(&view->requests, event->io->request);
	if (fate == REQUEST_SHED)
		view_shed(view, IO, 1);
	if (fate != REQUEST_TOLD)
		return;
	if (event->type == BRIDGE_IO_OPERATION_STARTED)
		put_operation_started(view, event->io);
	else if (event->type == BRIDGE_IO_OPERATION_FINISHED)
		put_operation_finished(view, event->io);
	else
		put_request_finished(view, event->io);
}

// The file of Haiku's scheduling_recorder. Later revisions of its structs only grew at their ends,
// and each event says its size, so one reader serves all.
#include <inttypes.h>

#include "client/import/haiku_reader.h"
#include "client/model/haiku_file.h"

#define TIME_MAX ((int64_t)1 << 60)
#define BYTES_MAX ((uint64_t)1 << 40) // of a request, so that sums cannot overflow

#define UP_TO(type, member)                                \
	(offsetof(struct system_profiler_##type, member) + \
	 sizeof(((struct system_profiler_##type *)NULL)->member))

// The kinds of event that the file can hold.
static const struct event_form {
	uint8_t least_size;
	bool has_time;
	uint8_t flag;
} forms[UINT8_MAX + 1] = {
	[B_SYSTEM_PROFILER_TEAM_ADDED] = { UP_TO(team_added, name) },
	[B_SYSTEM_PROFILER_TEAM_REMOVED] = { UP_TO(team_removed, team) },
	[B_SYSTEM_PROFILER_TEAM_EXEC] = { UP_TO(team_exec, args) },
	[B_SYSTEM_PROFILER_THREAD_ADDED] = { UP_TO(thread_added, name) },
	[B_SYSTEM_PROFILER_THREAD_REMOVED] = { UP_TO(thread_removed, thread) },
#define SCHEDULING true, B_SYSTEM_PROFILER_SCHEDULING_EVENTS
	[B_SYSTEM_PROFILER_THREAD_SCHEDULED] = { UP_TO(thread_scheduled,
						       previous_thread_wait_object),
						 SCHEDULING },
	[B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE] = { UP_TO(thread_enqueued_in_run_queue,
								   priority),
							     SCHEDULING },
	[B_SYSTEM_PROFILER_THREAD_REMOVED_FROM_RUN_QUEUE] = { UP_TO(thread_removed_from_run_queue,
								    thread),
							      SCHEDULING },
	[B_SYSTEM_PROFILER_WAIT_OBJECT_INFO] = { UP_TO(wait_object_info, referenced_object) },
	[B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED] = { UP_TO(io_scheduler_added, scheduler) },
	[B_SYSTEM_PROFILER_IO_SCHEDULER_REMOVED] = { UP_TO(io_scheduler_removed, scheduler) },
#define IO true, B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS
	[B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED] = { UP_TO(io_request_scheduled, priority), IO },
	[B_SYSTEM_PROFILER_IO_REQUEST_FINISHED] = { UP_TO(io_request_finished, transferred), IO },
	[B_SYSTEM_PROFILER_IO_OPERATION_STARTED] = { UP_TO(io_operation_started, write), IO },
	[B_SYSTEM_PROFILER_IO_OPERATION_FINISHED] = { UP_TO(io_operation_finished, transferred),
						      IO },
};

// Leaves the input where it is, and returns false, unless a whole and sound event comes next.
static bool read_event(struct cursor *input, struct haiku_event *event)
{
	struct cursor rest = *input;
	event->type = (uint8_t)cursor_uint(&rest, 1);
	event->cpu = (uint8_t)cursor_uint(&rest, 1);
	event->size = cursor_uint(&rest, 2);
	const void *payload = cursor_take(&rest, event->size);
	if (rest.failed || event->size < forms[event->type].least_size)
		return false;
	memcpy(event->bytes, payload, event->size);
	event->bytes[event->size] = '\0';
	if (forms[event->type].has_time && (event->time < 0 || event->time > TIME_MAX))
		return false;
	*input = rest;
	return true;
}

static uint32_t add_object(struct haiku_reader *reader, uint32_t type, uint64_t address,
			   const char *name)
{
	static const char *const labels[] = { "semaphore", "condition", "snooze", "signal",
					      "mutex",	   "rw_lock",	"user" };
	struct wait_object object = { .address = address, .name = name };
	object.syscall = type < ARRAY_SIZE(labels) ? labels[type] : NULL;
	if (type == THREAD_BLOCK_TYPE_SNOOZE)
		object.kind = PROFILERD_WAIT_SLEEP;
	else if (type >= THREAD_BLOCK_TYPE_MUTEX && type <= THREAD_BLOCK_TYPE_USER)
		object.kind = PROFILERD_WAIT_FUTEX;
	else if (strncmp(name, "I/O request", strlen("I/O request")) == 0)
		object.kind = PROFILERD_WAIT_IO;
	uint32_t row = model_intern_wait_object(reader->model, object);
	must(id_map_set_number(&reader->objects, id_mix(id_mix(0, type), address), row));
	return row;
}

static uint32_t object_of(struct haiku_reader *reader,
			  const struct system_profiler_thread_scheduled *wire)
{
	uint32_t type = wire->previous_thread_wait_object_type;
	bool has_key = type != THREAD_BLOCK_TYPE_SNOOZE && type != THREAD_BLOCK_TYPE_SIGNAL;
	uint64_t address = has_key ? wire->previous_thread_wait_object : 0;
	return (uint32_t)id_map_get_number(&reader->objects, id_mix(id_mix(0, type), address))
		       ?: add_object(reader, type, address, "");
}

// A thread that was woken before it could leave its CPU is only preempted.
static uint8_t state_after(const struct haiku_thread *thread, uint16_t wire_state)
{
	if (wire_state == B_THREAD_EXITING)
		return B_THREAD_EXITING;
	if (thread->enqueued || wire_state <= B_THREAD_READY)
		return B_THREAD_READY;
	return wire_state == B_THREAD_SUSPENDED ? B_THREAD_SUSPENDED : B_THREAD_WAITING;
}

static void take_switch(struct haiku_reader *reader,
			const struct system_profiler_thread_scheduled *wire, uint8_t cpu)
{
	if (reader->switches_seen < reader->misnumbered_switches)
		cpu = (uint8_t)reader->switches_seen++;
	struct haiku_thread *next = haiku_thread(reader, wire->thread);
	struct event event = { reader->time, next->row, cpu, EVENT_SWITCH };
	bool was_running = TAKE(next->state, B_THREAD_RUNNING) == B_THREAD_RUNNING;
	next->enqueued = false;
	reader->running[cpu] = next->row;
	if (wire->thread == wire->previous_thread) {
		if (!was_running)
			import_add(reader->import,
				   (struct event){ event.time, event.thread, cpu,
						   EVENT_THREAD_STATE, B_THREAD_RUNNING,
						   .found.since = event.time });
		return;
	}
	struct haiku_thread *previous = haiku_thread(reader, wire->previous_thread);
	event.state = previous->state = state_after(previous, wire->previous_thread_state);
	previous->enqueued = false;
	previous->wait_object = event.state == B_THREAD_WAITING ? object_of(reader, wire) : 0;
	event.switched.previous = previous->row;
	event.switched.wait_object = previous->wait_object;
	event.switched.priority = event.state == B_THREAD_READY ? previous->priority : 0;
	import_add(reader->import, event);
	if (event.state == B_THREAD_EXITING)
		haiku_end_thread(reader, previous);
}

// The file names the CPU of a wake-up. What ran there is surely the waker only for a lock, which no
// interrupt releases.
static void take_enqueue(struct haiku_reader *reader,
			 const struct system_profiler_thread_enqueued_in_run_queue *wire,
			 uint8_t cpu)
{
	struct haiku_thread *thread = haiku_thread(reader, wire->thread);
	thread->priority = wire->priority;
	thread->enqueued = thread->state == B_THREAD_RUNNING;
	if (thread->enqueued || TAKE(thread->state, B_THREAD_READY) == B_THREAD_READY)
		return;
	enum profilerd_wait_kind kind = reader->model->wait_objects.items[thread->wait_object].kind;
	uint32_t running = reader->running[cpu];
	bool by_interrupt = kind == PROFILERD_WAIT_SLEEP ||
			    thread_is_idle(&reader->model->threads.items[running]);
	import_add(reader->import,
		   (struct event){
			   reader->time, thread->row, cpu, EVENT_WAKEUP,
			   .wakeup = { kind == PROFILERD_WAIT_FUTEX && !by_interrupt ? running : 0,
				       0, wire->priority, by_interrupt } });
}

static void add_device(struct haiku_reader *reader, int32_t id, const char *name)
{
	char unnamed[32];
	snprintf(unnamed, sizeof(unnamed), "scheduler %" PRId32, id);
	must(id_map_set_number(&reader->devices, (uint32_t)id,
			       model_intern_device(reader->model, *name ? name : unnamed)));
}

static void schedule_request(struct haiku_reader *reader,
			     const struct system_profiler_io_request_scheduled *wire)
{
	if (!id_map_get_number(&reader->devices, (uint32_t)wire->scheduler))
		add_device(reader, wire->scheduler, "");
	struct io_request io = {
		.key = wire->request,
		.submit_time = reader->time,
		.start_time = reader->time,
		.offset = wire->offset,
		.length = MIN(wire->length, BYTES_MAX),
		.device = (uint32_t)id_map_get_number(&reader->devices, (uint32_t)wire->scheduler),
		.operation = wire->write ? PROFILERD_IO_WRITE : PROFILERD_IO_READ,
	};
	*KEYED_AT(&reader->requests, io.key) =
		(struct haiku_request){ io.key, haiku_thread(reader, wire->thread)->row,
					REQUEST_SCHEDULED, io };
}

// Requests that were under way when the recording began are not known, and are left out.
static void advance_request(struct haiku_reader *reader, uint64_t key,
			    const struct system_profiler_io_request_finished *finished)
{
	struct haiku_request *request = KEYED_FIND(&reader->requests, key);
	if (!request || request->stage == REQUEST_NONE)
		return;
	struct event event = { reader->time, request->thread, 0, EVENT_IO_BEGIN,
			       .io = &request->io };
	if (TAKE(request->stage, REQUEST_STARTED) == REQUEST_SCHEDULED) {
		if (!finished)
			request->io.start_time = reader->time;
		import_add(reader->import, event);
	}
	if (!finished)
		return;
	request->stage = REQUEST_NONE;
	request->io.status = finished->status;
	request->io.transferred = MIN(finished->transferred, BYTES_MAX);
	event.kind = EVENT_IO_END;
	import_add(reader->import, event);
}

// A removal from the run queue only goes with a change of priority: the thread stays runnable.
static void take_event(struct haiku_reader *reader, const struct haiku_event *event)
{
	if (forms[event->type].has_time) {
		reader->time = MAX(reader->time, event->time);
		reader->task_flags = 0;
	}
	switch (event->type) {
	case B_SYSTEM_PROFILER_THREAD_SCHEDULED:
		take_switch(reader, &event->scheduled, event->cpu);
		break;
	case B_SYSTEM_PROFILER_THREAD_ENQUEUED_IN_RUN_QUEUE:
		take_enqueue(reader, &event->enqueued, event->cpu);
		break;
	case B_SYSTEM_PROFILER_WAIT_OBJECT_INFO:
		add_object(reader, event->object.type, event->object.object,
			   HAIKU_STRING(event, system_profiler_wait_object_info, name));
		break;
	case B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED:
		add_device(reader, event->device.scheduler,
			   HAIKU_STRING(event, system_profiler_io_scheduler_added, name));
		break;
	case B_SYSTEM_PROFILER_IO_REQUEST_SCHEDULED:
		schedule_request(reader, &event->request);
		break;
	case B_SYSTEM_PROFILER_IO_OPERATION_STARTED:
		advance_request(reader, event->operation.request, NULL);
		break;
	case B_SYSTEM_PROFILER_IO_REQUEST_FINISHED:
		advance_request(reader, event->finished.request, &event->finished);
		break;
	default:
		haiku_take_task(reader, event);
	}
}

static int read_header(const struct import *import, struct cursor *input, uint32_t *flags_ret,
		       struct error *err)
{
	struct haiku_file_header header;
	const void *bytes = cursor_take(input, sizeof(header));
	if (!bytes)
		return error_set(err, -EINVAL, "%s is cut short inside its header", import->name);
	memcpy(&header, bytes, sizeof(header));
	if (!(header.flags & HAIKU_FILE_HOST_ORDER))
		return error_set(err, -ENOTSUP,
				 "%s is from a big-endian machine, whose files cannot be read",
				 import->name);
	if (header.version != HAIKU_FILE_VERSION)
		return error_set(err, -ENOTSUP,
				 "%s has version %" PRIu32
				 " of Haiku's format, and only %d is known",
				 import->name, header.version, HAIKU_FILE_VERSION);
	*flags_ret = header.event_mask & B_SYSTEM_PROFILER_IO_SCHEDULING_EVENTS;
	return 0;
}

// Finds what the header does not say. Returns how many bytes follow the last sound event.
static size_t survey(struct haiku_reader *reader, struct cursor input, struct haiku_event *event,
		     struct capture_info *info)
{
	bool is_opening = true;
	uint32_t opening_count = 0;
	uint8_t opening_cpu = 0;
	while (read_event(&input, event)) {
		const struct event_form *form = &forms[event->type];
		reader->import->skipped += !form->least_size;
		if (!form->has_time)
			continue;
		info->start_time = info->cpus ? info->start_time : event->time;
		info->end_time = MAX(info->end_time, event->time);
		info->flags |= form->flag;
		info->cpus = MAX(info->cpus, event->cpu + 1U);
		is_opening &= event->type == B_SYSTEM_PROFILER_THREAD_SCHEDULED &&
			      event->scheduled.thread == event->scheduled.previous_thread &&
			      (!opening_count || event->cpu == opening_cpu) &&
			      opening_count <= UINT8_MAX;
		opening_count += is_opening;
		opening_cpu = event->cpu;
	}
	reader->misnumbered_switches = opening_count > 1 ? opening_count : 0;
	info->cpus = MAX(info->cpus, reader->misnumbered_switches);
	return input.left;
}

static void note_shortfall(struct import *import, const struct haiku_event *event, size_t offset,
			   size_t left)
{
	bool is_cut = left < sizeof(struct system_profiler_event_header) + event->size;
	snprintf(
		import->shortfall, sizeof(import->shortfall),
		"the imported file %s at byte %zu, and the %zu byte%s from there on could not be read",
		is_cut ? "was cut short in the event" : "has a damaged event", offset, left,
		left == 1 ? "" : "s");
}

static void haiku_reader_deinit(struct haiku_reader *reader)
{
	keyed_deinit(&reader->threads);
	keyed_deinit(&reader->requests);
	id_map_deinit(&reader->teams);
	id_map_deinit(&reader->objects);
	id_map_deinit(&reader->devices);
}

bool import_is_haiku(struct cursor input)
{
	const char *signature = cursor_take(&input, sizeof(HAIKU_FILE_SIGNATURE));
	return signature &&
	       memcmp(signature, HAIKU_FILE_SIGNATURE, sizeof(HAIKU_FILE_SIGNATURE)) == 0;
}

int import_haiku(struct import *import, struct cursor input, struct error *err)
{
	size_t file_size = input.left;
	struct capture_info info = { .scope = "system", .system = "Haiku" };
	int result = read_header(import, &input, &info.flags, err);
	if (result < 0)
		return result;
	AUTO(haiku_reader_deinit) struct haiku_reader reader = { import, import->model };
	struct haiku_event event;
	size_t left = survey(&reader, input, &event, &info);
	if (left)
		note_shortfall(import, &event, file_size - left, left);
	if (left == input.left)
		return error_set(err, -ENODATA, "%s holds no events%s%s", import->name,
				 left ? ": " : "", import->shortfall);
	info.cpus = MAX(info.cpus, 1);
	reader.time = info.start_time;
	reader.task_flags = PROFILERD_TASK_PRESENT;
	import_begin(import, info, err);
	while (read_event(&input, &event))
		take_event(&reader, &event);
	return import_end(import);
}

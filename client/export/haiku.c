// The file of Haiku's scheduling_recorder, with only the events that DebugAnalyzer accepts.
#include <inttypes.h>

#include "base/text.h"
#include "client/export/schedule.h"
#include "client/model/haiku_file.h"
#include "client/model/stack_text.h"
#include "client/store/scan.h"

#define CPUS_MAX 256
#define TEXT_MAX 4096 // of a name or a command line, so that every event fits
#define FLUSH_BYTES (256 * KIB)

enum presence {
	NOT_ADDED,
	ADDED,
	REMOVED
};

struct haiku {
	const struct export_job *job;
	const struct model *model;
	FILE *out;
	struct tracks tracks;
	struct schedule schedule;
	struct observer io_observer;
	text_buffer bytes;

	ARRAY(uint8_t) runners, processes, objects, devices; // enum presence
	ARRAY(uint32_t) threads_left; // by process: the tracks that have yet to end
	struct id_map requests; // the number of each that is under way, by its key
	uint64_t request_count;
};

static void haiku_deinit(struct haiku *haiku)
{
	tracks_deinit(&haiku->tracks);
	schedule_deinit(&haiku->schedule);
	free(haiku->bytes.items);
	free(haiku->runners.items);
	free(haiku->processes.items);
	free(haiku->objects.items);
	free(haiku->devices.items);
	free(haiku->threads_left.items);
	id_map_deinit(&haiku->requests);
}

static void flush(struct haiku *haiku)
{
	if (haiku->bytes.count)
		fwrite(haiku->bytes.items, 1, haiku->bytes.count, haiku->out);
	haiku->bytes.count = 0;
}

// Returns the zeroed payload, which lasts until the next event.
static inline void *add_event(struct haiku *haiku, uint8_t type, uint16_t cpu, size_t size)
{
	struct system_profiler_event_header header = { type, (uint8_t)cpu,
						       (uint16_t)ALIGN_UP(size, 4) };
	if (haiku->bytes.count > FLUSH_BYTES)
		flush(haiku);
	size_t start = haiku->bytes.count;
	haiku->bytes.count += sizeof(header) + header.size;
	must(ARRAY_RESERVE(&haiku->bytes, haiku->bytes.count));
	memcpy(haiku->bytes.items + start, &header, sizeof(header));
	return memset(haiku->bytes.items + start + sizeof(header), 0, header.size);
}

#define PUT_EVENT(haiku, TYPE, type, cpu, ...)                                                \
	(*(struct system_profiler_##type *)add_event(haiku, B_SYSTEM_PROFILER_##TYPE, cpu,    \
						     sizeof(struct system_profiler_##type)) = \
		 (struct system_profiler_##type){ __VA_ARGS__ })

struct short_text {
	size_t length;
	char text[TEXT_MAX];
};

static struct short_text shortened(const char *text, size_t room)
{
	struct short_text cut;
	cut.length = text_clean(cut.text, room, text, strlen(text), TEXT_UTF8);
	return cut;
}

#define PUT_TAIL(payload, member, offset, string)                                       \
	memcpy((char *)(payload) + offsetof(__typeof__(*(payload)), member) + (offset), \
	       (string).text, (string).length)

// The stand-ins are in team 0.
static int32_t announce_process(struct haiku *haiku, uint32_t process)
{
	const struct track *track = &haiku->tracks.processes.items[process];
	uint8_t *presence = ARRAY_AT(&haiku->processes, process);
	if (*presence)
		return track->id;
	*presence = ADDED;
	struct short_text name = shortened(process ? track->name : "kernel", TEXT_MAX);
	struct short_text args = shortened(
		haiku->job->options.with_args ? haiku->model->teams.items[track->team].args : "",
		TEXT_MAX);
	struct system_profiler_team_added *added =
		add_event(haiku, B_SYSTEM_PROFILER_TEAM_ADDED, 0,
			  sizeof(*added) + name.length + 1 + args.length);
	added->team = track->id;
	added->args_offset = (uint16_t)(name.length + 1);
	PUT_TAIL(added, name, 0, name);
	PUT_TAIL(added, name, name.length + 1, args);
	return track->id;
}

static int32_t runner_id(const struct haiku *haiku, uint32_t index)
{
	const struct runner *runner = &haiku->schedule.runners.items[index];
	return runner->track	 ? haiku->tracks.threads.items[runner->track].id
	       : runner->is_idle ? PROFILERD_IDLE_THREAD(runner->cpu)
				 : PROFILERD_OUTSIDE_THREAD(runner->cpu);
}

static void add_thread(struct haiku *haiku, uint32_t index)
{
	const struct runner *runner = &haiku->schedule.runners.items[index];
	const struct track *track = &haiku->tracks.threads.items[runner->track];
	char name[2 * B_OS_NAME_LENGTH];
	if (!runner->track)
		snprintf(name, sizeof(name), "%s thread %u", runner->is_idle ? "idle" : "outside",
			 runner->cpu + 1U);
	else // The analyzer knows idle threads by their names.
		snprintf(name, sizeof(name), "%s%.*s",
			 haiku_names_idle_thread(track->name) ? "_" : "", B_OS_NAME_LENGTH + 4,
			 track->name);
	int32_t team = announce_process(haiku, track->process);
	struct system_profiler_thread_added *added =
		add_event(haiku, B_SYSTEM_PROFILER_THREAD_ADDED, 0, sizeof(*added));
	added->team = team;
	added->thread = runner_id(haiku, index);
	text_clean(added->name, sizeof(added->name), name, strlen(name), TEXT_UTF8);
}

static inline int32_t announce(struct haiku *haiku, uint32_t runner)
{
	uint8_t *presence = ARRAY_AT(&haiku->runners, runner);
	if (UNLIKELY(!*presence)) {
		*presence = ADDED;
		add_thread(haiku, runner);
	}
	return runner_id(haiku, runner);
}

static void take_track(struct schedule *schedule, uint32_t index, bool ended)
{
	struct haiku *haiku = CONTAINER_OF(schedule, struct haiku, schedule);
	int32_t thread = announce(haiku, index);
	if (!ended || TAKE(haiku->runners.items[index], REMOVED) == REMOVED)
		return;
	uint32_t process = haiku->tracks.threads.items[index].process;
	const struct track *team = &haiku->tracks.processes.items[process];
	PUT_EVENT(haiku, THREAD_REMOVED, thread_removed, 0, team->id, thread);
	if (!--*ARRAY_AT(&haiku->threads_left, process) &&
	    team->end_time <= haiku->job->selection->until)
		PUT_EVENT(haiku, TEAM_REMOVED, team_removed, 0, team->id);
}

// Returns its type. Its key is its row plus 1.
static uint16_t announce_object(struct haiku *haiku, uint32_t row)
{
	const struct wait_object *object = &haiku->model->wait_objects.items[row];
	uint16_t type = haiku_wait_type(object);
	if (type == THREAD_BLOCK_TYPE_SNOOZE || type == THREAD_BLOCK_TYPE_SIGNAL ||
	    TAKE(*ARRAY_AT(&haiku->objects, row), ADDED))
		return type;
	char words[TEXT_MAX];
	snprintf(words, sizeof(words), "%s%s%s", object->syscall,
		 *object->syscall && *object->name ? " " : "", object->name);
	struct short_text name = shortened(*words ? words : "unknown", TEXT_MAX - 4);
	struct system_profiler_wait_object_info *info = add_event(
		haiku, B_SYSTEM_PROFILER_WAIT_OBJECT_INFO, 0, sizeof(*info) + name.length);
	info->type = type;
	info->object = (uint64_t)row + 1;
	PUT_TAIL(info, name, 0, name);
	return type;
}

static void enqueue(struct haiku *haiku, int64_t time, uint16_t cpu, uint32_t runner)
{
	int32_t thread = announce(haiku, runner);
	PUT_EVENT(haiku, THREAD_ENQUEUED_IN_RUN_QUEUE, thread_enqueued_in_run_queue, cpu, time,
		  thread, haiku->schedule.runners.items[runner].priority);
}

static void take_wakeup(struct schedule *schedule, const struct event *cause, uint32_t runner)
{
	enqueue(CONTAINER_OF(schedule, struct haiku, schedule), cause->time, cause->cpu, runner);
}

static void take_switch(struct schedule *schedule, const struct schedule_switch *change)
{
	struct haiku *haiku = CONTAINER_OF(schedule, struct haiku, schedule);
	int32_t next = announce(haiku, change->next), previous = runner_id(haiku, change->previous);
	uint8_t state = schedule->runners.items[change->previous].state;
	uint16_t type = 0;
	uint64_t key = 0;
	if (state == B_THREAD_READY)
		enqueue(haiku, change->time, change->cpu, change->previous);
	if (state == B_THREAD_WAITING) {
		type = announce_object(haiku, change->wait_object);
		if (type != THREAD_BLOCK_TYPE_SNOOZE && type != THREAD_BLOCK_TYPE_SIGNAL)
			key = (uint64_t)change->wait_object + 1;
	}
	PUT_EVENT(haiku, THREAD_SCHEDULED, thread_scheduled, change->cpu, change->time, next,
		  previous, state, type, .previous_thread_wait_object = key);
}

static int32_t announce_device(struct haiku *haiku, uint32_t device)
{
	if (!TAKE(*ARRAY_AT(&haiku->devices, device), ADDED)) {
		struct short_text name = shortened(haiku->model->devices.items[device], TEXT_MAX);
		struct system_profiler_io_scheduler_added *added =
			add_event(haiku, B_SYSTEM_PROFILER_IO_SCHEDULER_ADDED, 0,
				  sizeof(*added) + name.length);
		added->scheduler = (int32_t)device + 1;
		PUT_TAIL(added, name, 0, name);
	}
	return (int32_t)device + 1;
}

static void begin_request(struct haiku *haiku, const struct event *event)
{
	const struct io_request *io = event->io;
	uint32_t track = haiku->tracks.of_thread.items[event->thread];
	uint32_t runner = track ?: schedule_stand_in(&haiku->schedule, 0, false);
	int32_t device = announce_device(haiku, io->device), thread = announce(haiku, runner);
	int32_t team = announce_process(haiku, haiku->tracks.threads.items[track].process);
	uint64_t number = ++haiku->request_count, length = io_request_bytes(io);
	bool write = io->operation != PROFILERD_IO_READ;
	must(id_map_set_number(&haiku->requests, io->key, number));
	PUT_EVENT(haiku, IO_REQUEST_SCHEDULED, io_request_scheduled, 0, event->time, device, team,
		  thread, .request = number, io->offset, length, write,
		  haiku->schedule.runners.items[runner].priority);
	PUT_EVENT(haiku, IO_OPERATION_STARTED, io_operation_started, 0, event->time, device,
		  .request = number, number, io->offset, length, write);
}

static void take_request(struct observer *observer, const struct event *event, uint32_t actor)
{
	struct haiku *haiku = CONTAINER_OF(observer, struct haiku, io_observer);
	const struct io_request *io = event->io;
	uint64_t number = id_map_get_number(&haiku->requests, io->key);
	if (event->kind == EVENT_IO_BEGIN) {
		begin_request(haiku, event);
	} else if (number) {
		int32_t device = announce_device(haiku, io->device);
		id_map_remove(&haiku->requests, io->key);
		PUT_EVENT(haiku, IO_OPERATION_FINISHED, io_operation_finished, 0, event->time,
			  device, .request = number, number, io->status,
			  .transferred = io->transferred);
		PUT_EVENT(haiku, IO_REQUEST_FINISHED, io_request_finished, 0, event->time, device,
			  .request = number, io->status, .transferred = io->transferred);
	}
}

static int write_haiku(const struct export_job *job, FILE *out, struct error *err)
{
	const struct model *model = recording_model(job->recording);
	if (model->info.cpus > CPUS_MAX)
		return error_set(
			err, -ERANGE,
			"the haiku format holds at most %d CPUs, and the recording has %" PRIu32
			"\n  use --format perfetto",
			CPUS_MAX, model->info.cpus);
	AUTO(haiku_deinit) struct haiku haiku = { job, model, out, tracks_of(job) };
	for (size_t i = 1; i < haiku.tracks.threads.count; i++)
		++*ARRAY_AT(&haiku.threads_left, haiku.tracks.threads.items[i].process);
	haiku.schedule = (struct schedule){ &haiku.tracks, take_switch, take_wakeup, take_track };
	haiku.io_observer = (struct observer){
		.kinds = EVENT_BIT(EVENT_IO_BEGIN) | EVENT_BIT(EVENT_IO_END),
		.event = take_request,
	};
	AUTO(pass_deinit) struct pass pass = pass_over(model, job->selection);
	schedule_observe(&haiku.schedule, &pass);
	pass_add(&pass, &haiku.io_observer);

	struct haiku_file_header header = {
		HAIKU_FILE_SIGNATURE, HAIKU_FILE_VERSION, HAIKU_FILE_HOST_ORDER,
		B_SYSTEM_PROFILER_TEAM_EVENTS | B_SYSTEM_PROFILER_THREAD_EVENTS |
			(model->info.flags & (HAS_SCHEDULING | HAS_IO))
	};
	fwrite(&header, sizeof(header), 1, out);
	int result = recording_scan(job->recording, &pass, err);
	flush(&haiku);
	return result;
}

const struct export_format haiku_format = {
	.name = "haiku",
	.is_binary = true,
	.needs = HAS_SCHEDULING | HAS_IO,
	.write_recording = write_haiku,
};

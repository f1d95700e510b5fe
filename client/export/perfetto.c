// Perfetto's trace: the machine, its processes, and then what the other perfetto_ files add.
#include "base/clock.h"
#include "client/export/perfetto_trace.h"
#include "client/store/scan.h"

#define FLUSH_BYTES (256 * KIB)
// Samples have no weights, so time off the CPU takes many. Past this, each stands for more time.
#define OFF_CPU_SAMPLES_MAX 1000000

// clang-format off
enum { TRACE_PACKET = 1 };
enum { CLOCKS_CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME };
enum { CLOCK_ID_WALL = 1, CLOCK_ID_MONOTONIC = 3, CLOCK_ID_BOOT = 6 };
enum { SYSTEM_UTSNAME = 1, UTSNAME_SYSTEM = 1, UTSNAME_RELEASE = 3, UTSNAME_MACHINE };
enum { TREE_PROCESS = 1, TREE_THREAD };
enum { PROCESS_PID = 1, PROCESS_PARENT, PROCESS_WORD, PROCESS_UID = 5 };
enum { THREAD_TID = 1, THREAD_NAME, THREAD_PID };
// clang-format on

size_t trace_begin_packet(struct trace *trace, unsigned sequence, int64_t time)
{
	size_t start = protobuf_begin(&trace->message, TRACE_PACKET);
	protobuf_number(&trace->message, PACKET_TIME, trace_time(trace, time));
	protobuf_number(&trace->message, PACKET_SEQUENCE, sequence);
	return start;
}

void trace_end_packet(struct trace *trace, size_t start)
{
	protobuf_end(&trace->message, start);
	if (trace->message.count > FLUSH_BYTES)
		protobuf_flush(&trace->message, trace->out);
}

static void trace_deinit(struct trace *trace)
{
	tracks_deinit(&trace->tracks);
	free(trace->message.items);
}

static int64_t boot_offset(const struct model *model, int64_t time)
{
	size_t at = model->clocks.count - 1;
	while (at > 1 && model->clocks.items[at].time > time)
		at--;
	return (int64_t)((uint64_t)model->clocks.items[at].boot_ns -
			 (uint64_t)model->clocks.items[at].time);
}

static void put_clock(protobuf *message, int id, int64_t time)
{
	PROTOBUF_NESTED(message, CLOCKS_CLOCK) {
		protobuf_number(message, CLOCK_ID, id);
		protobuf_number(message, CLOCK_TIME, time);
	}
}

static void put_machine(struct trace *trace)
{
	protobuf *message = &trace->message;
	int64_t since = trace->job->selection->since;
	size_t packet = trace_begin_packet(trace, SEQUENCE_PLAIN, since);
	protobuf_number(message, PACKET_FLAGS, SEQUENCE_BEGINS);
	PROTOBUF_NESTED(message, PACKET_CLOCKS) {
		put_clock(message, CLOCK_ID_BOOT, trace_time(trace, since));
		put_clock(message, CLOCK_ID_MONOTONIC, since);
		put_clock(message, CLOCK_ID_WALL, model_wall_time(trace->model, since));
	}
	trace_end_packet(trace, packet);

	const char *system = trace->model->info.system, *release = system + strcspn(system, " ");
	packet = trace_begin_packet(trace, SEQUENCE_PLAIN, since);
	PROTOBUF_NESTED(message, PACKET_SYSTEM_INFO) {
		PROTOBUF_NESTED(message, SYSTEM_UTSNAME) {
			protobuf_bytes(message, UTSNAME_SYSTEM, system, (size_t)(release - system));
			protobuf_text(message, UTSNAME_RELEASE, release + !!*release);
			protobuf_text(message, UTSNAME_MACHINE, trace->model->info.machine);
		}
	}
	trace_end_packet(trace, packet);
}

static void put_process(struct trace *trace, const struct track *process)
{
	protobuf *message = &trace->message;
	const struct team *team = &trace->model->teams.items[process->team];
	uint32_t parent = trace->tracks.of_team.items[team->parent];
	const char *words = trace->job->options.with_args && *team->args ? team->args : NULL;
	PROTOBUF_NESTED(message, TREE_PROCESS) {
		protobuf_number(message, PROCESS_PID, process->id);
		if (parent)
			protobuf_number(message, PROCESS_PARENT,
					trace->tracks.processes.items[parent].id);
		protobuf_number(message, PROCESS_UID, team->uid);
		// The first word names the process.
		const char *rest = words ? strchr(words, ' ') : NULL;
		protobuf_text(message, PROCESS_WORD, process->name);
		if (rest)
			protobuf_text(message, PROCESS_WORD, rest + 1);
	}
}

static void put_thread(protobuf *message, int32_t tid, const char *name, int32_t pid)
{
	PROTOBUF_NESTED(message, TREE_THREAD) {
		protobuf_number(message, THREAD_TID, tid);
		protobuf_text(message, THREAD_NAME, name);
		protobuf_number(message, THREAD_PID, pid);
	}
}

static void put_process_tree(struct trace *trace, const struct trace_scheduling *scheduling)
{
	protobuf *message = &trace->message;
	struct track *processes = trace->tracks.processes.items;
	bool has_others = model_has(trace->model, HAS_SCHEDULING);
	processes->id = trace_scheduling_other_id(scheduling, 0);
	size_t packet = trace_begin_packet(trace, SEQUENCE_PLAIN, trace->job->selection->since);
	PROTOBUF_NESTED(message, PACKET_PROCESS_TREE) {
		for (size_t i = !has_others; i < trace->tracks.processes.count; i++)
			put_process(trace, &processes[i]);
		for (size_t i = 1; i < trace->tracks.threads.count; i++) {
			const struct track *thread = &trace->tracks.threads.items[i];
			put_thread(message, thread->id, thread->name,
				   processes[thread->process].id);
		}
		for (uint32_t cpu = 0; has_others && cpu < trace->model->info.cpus; cpu++)
			put_thread(message, trace_scheduling_other_id(scheduling, (uint16_t)cpu),
				   processes->name, processes->id);
	}
	trace_end_packet(trace, packet);
}

// Returns the time that a sample stands for, or a negative errno.
static int64_t choose_period(const struct export_job *job, struct error *err)
{
	const struct model *model = recording_model(job->recording);
	AUTO(pass_deinit) struct pass pass = pass_over(model, job->selection);
	AUTO(profile_deinit) struct profile profile = { 0 };
	int64_t interval_ns = model->info.interval_ns > 0 ? model->info.interval_ns : NS_PER_MS;
	if (job->options.view == PROFILE_CPU)
		return interval_ns;
	profile_observe(&profile, &pass, job->options.view);
	int result = recording_scan(job->recording, &pass, err);
	int64_t off_cpu_ns = profile.total_ns - (int64_t)profile.samples * interval_ns;
	return result ?: MAX(interval_ns, off_cpu_ns / OFF_CPU_SAMPLES_MAX);
}

static int write_perfetto(const struct export_job *job, FILE *out, struct error *err)
{
	const struct model *model = recording_model(job->recording);
	int64_t period_ns = choose_period(job, err);
	if (period_ns < 0)
		return (int)period_ns;
	AUTO(trace_deinit)
	struct trace trace = { job, model, out, boot_offset(model, job->selection->since),
			       tracks_of(job) };
	AUTO(pass_deinit) struct pass pass = pass_over(model, job->selection);
	AUTO(trace_scheduling_deinit) struct trace_scheduling scheduling = { 0 };
	AUTO(trace_samples_deinit) struct trace_samples samples = { 0 };
	AUTO(trace_slices_deinit) struct trace_slices slices = { 0 };
	put_machine(&trace);
	trace_scheduling_observe(&scheduling, &trace, &pass);
	put_process_tree(&trace, &scheduling);
	trace_samples_observe(&samples, &trace, &pass, period_ns);
	trace_slices_observe(&slices, &trace, &pass);
	int result = recording_scan(job->recording, &pass, err);
	protobuf_flush(&trace.message, out);
	if (result == 0 && samples.met_total)
		return error_set(err, -ENOTSUP,
				 "%s holds totals, and the perfetto format only single samples\n"
				 "  use --format pprof, which Perfetto opens too",
				 recording_path(job->recording));
	return result;
}

const struct export_format perfetto_format = {
	.name = "perfetto",
	.is_binary = true,
	.viewer = &(const struct export_viewer){ "https://ui.perfetto.dev", "/#!/?url=", false,
						 "profile.pftrace", "application/octet-stream",
						 9001 },
	.write_recording = write_perfetto,
};

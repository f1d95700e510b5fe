// The Firefox Profiler's processed format, version 60: the first whose threads share their tables.
#include <inttypes.h>

#include "base/clock.h"
#include "client/analysis/call_path.h"
#include "client/export/firefox_columns.h"
#include "client/export/firefox_threads.h"
#include "client/export/string_table.h"

enum category {
	CATEGORY_OTHER,
	CATEGORY_USER,
	CATEGORY_KERNEL,
	CATEGORY_JIT,
	CATEGORY_RUNNABLE,
	CATEGORY_IO,
};

static const char fixed_meta[] =
	"\"preprocessedProfileVersion\":60,\"version\":24,\"processType\":0,\"stackwalk\":1,"
	"\"symbolicated\":true,\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
	"\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"},"
	"\"categories\":["
	"{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
	"{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
	"{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
	"{\"name\":\"JIT\",\"color\":\"green\",\"subcategories\":[\"Other\"]},"
	"{\"name\":\"Runnable\",\"color\":\"red\",\"subcategories\":[\"Other\"]},"
	"{\"name\":\"IO\",\"color\":\"blue\",\"subcategories\":[\"Other\"]}],"
	"\"markerSchema\":["
	"{\"name\":\"BlockIO\",\"display\":[\"marker-chart\",\"marker-table\",\"timeline-fileio\"],"
	"\"tableLabel\":\"{marker.data.operation} {marker.data.bytes} on {marker.data.device}\","
	"\"chartLabel\":\"{marker.data.operation} {marker.data.bytes}\",\"fields\":["
	"{\"key\":\"operation\",\"label\":\"Operation\",\"format\":\"string\"},"
	"{\"key\":\"device\",\"label\":\"Device\",\"format\":\"unique-string\"},"
	"{\"key\":\"bytes\",\"label\":\"Size\",\"format\":\"bytes\"},"
	"{\"key\":\"offset\",\"label\":\"Offset\",\"format\":\"integer\"},"
	"{\"key\":\"status\",\"label\":\"Status\",\"format\":\"integer\"}]},"
	"{\"name\":\"Exec\",\"display\":[\"marker-chart\",\"marker-table\"],"
	"\"tableLabel\":\"{marker.data.program}\",\"fields\":["
	"{\"key\":\"program\",\"label\":\"Program\",\"format\":\"unique-string\"}]},"
	"{\"name\":\"Loss\",\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
	"\"tableLabel\":\"{marker.data.events} events\",\"fields\":["
	"{\"key\":\"events\",\"label\":\"Events\",\"format\":\"integer\"}]}]";

struct firefox {
	const struct export_job *job;
	const struct model *model;
	FILE *out;
	struct firefox_threads gathered;
	struct string_table strings;
	tally files, sources; // The rows' places are their indexes in the profile.
};

static void firefox_deinit(struct firefox *firefox)
{
	firefox_threads_deinit(&firefox->gathered);
	string_table_deinit(&firefox->strings);
	keyed_deinit(&firefox->files);
	keyed_deinit(&firefox->sources);
}

static void put_time(const struct firefox *firefox, int64_t time)
{
	int64_t since = firefox->job->selection->since;
	if (time > firefox->job->selection->until)
		fputs("null", firefox->out);
	else
		put_ms(firefox->out, MAX(time, since) - since);
}

static void put_string_index(struct firefox *firefox, const char *text)
{
	put_number(firefox->out, string_table_add(&firefox->strings, text));
}

static const char *program_of(const struct firefox *firefox, uint32_t team)
{
	const struct team *row = &firefox->model->teams.items[team];
	return firefox->job->options.with_args && *row->args ? row->args : row->name;
}

static void put_samples(struct firefox *firefox, const struct firefox_thread *thread)
{
	FILE *out = firefox->out;
	int64_t interval_ns = MAX(firefox->model->info.interval_ns, 1);
	begin_table(out, "samples", thread->samples.count);
	COLUMN(out, "stack", &thread->samples, sample, put_number(out, sample->node - 1));
	COLUMN(out, "time", &thread->samples, sample, put_time(firefox, sample->time));
	int64_t cpu_ns = 0;
	COLUMN(out, "threadCPUDelta", &thread->samples, sample,
	       put_number(out, MAX(sample->cpu_ns - cpu_ns, 0));
	       cpu_ns = MAX(cpu_ns, sample->cpu_ns));
	if (firefox->job->options.view == PROFILE_CPU) {
		COLUMN(out, "weight", &thread->samples, sample,
		       put_number(out, sample->weight_ns / interval_ns));
		fputs(",\"weightType\":\"samples\"}", out);
	} else {
		COLUMN(out, "weight", &thread->samples, sample, put_ms(out, sample->weight_ns));
		fputs(",\"weightType\":\"tracing-ms\"}", out);
	}
}

static void put_marker_data(struct firefox *firefox, const struct marker *marker)
{
	const struct model *model = firefox->model;
	if (marker->kind == MARKER_IO)
		fprintf(firefox->out,
			"{\"type\":\"BlockIO\",\"operation\":\"%s\",\"device\":%" PRIu32
			",\"bytes\":%" PRIu64 ",\"offset\":%" PRId64 ",\"status\":%" PRId32 "}",
			io_operation_name(marker->operation),
			string_table_add(&firefox->strings, model->devices.items[marker->row]),
			marker->bytes, marker->offset, marker->status);
	else if (marker->kind == MARKER_EXEC)
		fprintf(firefox->out, "{\"type\":\"Exec\",\"program\":%" PRIu32 "}",
			string_table_add(&firefox->strings, program_of(firefox, marker->row)));
	else
		fprintf(firefox->out, "{\"type\":\"Loss\",\"events\":%" PRIu64 "}",
			model->losses.items[marker->row].count);
}

static const char *marker_name(const struct model *model, const struct marker *marker)
{
	if (marker->kind == MARKER_LOSS)
		return loss_name(&model->losses.items[marker->row]);
	return marker->kind == MARKER_IO ? "Block IO" : "Exec";
}

static void put_markers(struct firefox *firefox, const struct firefox_thread *thread)
{
	FILE *out = firefox->out;
	begin_table(out, "markers", thread->markers.count);
	COLUMN(out, "name", &thread->markers, marker,
	       put_string_index(firefox, marker_name(firefox->model, marker)));
	COLUMN(out, "startTime", &thread->markers, marker, put_time(firefox, marker->start));
	COLUMN(out, "endTime", &thread->markers, marker, put_time(firefox, marker->end));
	COLUMN(out, "phase", &thread->markers, marker,
	       put_number(out, marker->kind != MARKER_EXEC));
	COLUMN(out, "category", &thread->markers, marker,
	       put_number(out, marker->kind == MARKER_IO ? CATEGORY_IO : CATEGORY_OTHER));
	COLUMN(out, "data", &thread->markers, marker, put_marker_data(firefox, marker));
	fputc('}', out);
}

static void put_thread(struct firefox *firefox, size_t index)
{
	FILE *out = firefox->out;
	const struct track *thread = &firefox->gathered.tracks.threads.items[index];
	const struct track *process = &firefox->gathered.tracks.processes.items[thread->process];
	fputs("{\"name\":", out);
	put_text(out, thread->name);
	fputs(",\"processName\":", out);
	put_text(out, index ? program_of(firefox, process->team) : process->name);
	fprintf(out,
		",\"processType\":\"default\",\"pid\":\"%" PRId32 "\",\"tid\":%" PRId32
		",\"isMainThread\":%s,\"pausedRanges\":[]",
		process->id, thread->id,
		thread->is_main || thread->id == process->id ? "true" : "false");
	const char *const keys[] = { "processStartupTime", "processShutdownTime", "registerTime",
				     "unregisterTime" };
	int64_t times[] = { process->start_time, process->end_time, thread->start_time,
			    thread->end_time };
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		fprintf(out, ",\"%s\":", keys[i]);
		put_time(firefox, times[i]);
	}
	fputc(',', out);
	put_samples(firefox, &firefox->gathered.threads.items[index]);
	fputc(',', out);
	put_markers(firefox, &firefox->gathered.threads.items[index]);
	fputc('}', out);
}

// Leaves out those with nothing to show, but the viewer needs one.
static void put_threads(struct firefox *firefox)
{
	size_t count = firefox->gathered.threads.count, written = 0;
	fputs(",\"threads\":[", firefox->out);
	for (size_t i = 1; i <= count; i++) {
		const struct firefox_thread *thread = &firefox->gathered.threads.items[i % count];
		if (!thread->samples.count && !thread->markers.count)
			continue;
		fputs(written++ ? ",\n" : "\n", firefox->out);
		put_thread(firefox, i % count);
	}
	if (!written)
		put_thread(firefox, count > 1);
	fputc(']', firefox->out);
}

static int64_t index_in(tally *table, uint32_t id)
{
	if (!id)
		return NONE;
	const struct tally_row *row = KEYED_AT(table, id);
	return row - table->items;
}

static enum category category_of(const struct firefox *firefox,
				 const struct call_function *function)
{
	if (function->mark)
		return function->mark == MARK_RUNNABLE ? CATEGORY_RUNNABLE : CATEGORY_OTHER;
	if (function->in_kernel)
		return CATEGORY_KERNEL;
	return firefox->model->files.items[function->file].kind == FILE_GENERATED ? CATEGORY_JIT
										  : CATEGORY_USER;
}

static int64_t frame_address(const struct model *model, const struct call_frame *frame)
{
	uint64_t address = address_in_file(model, frame->location);
	return address && address <= INT32_MAX ? (int64_t)address : NONE;
}

static void put_frames(struct firefox *firefox)
{
	FILE *out = firefox->out;
	const struct call_tree *tree = &firefox->gathered.tree;
	begin_table(out, "stackTable", tree->nodes.count);
	COLUMN(out, "frame", &tree->nodes, node, put_number(out, node->frame));
	COLUMN(out, "prefix", &tree->nodes, node,
	       put_number_or_null(out, (int64_t)node->caller - 1));
	fputs("},\n", out);

	begin_table(out, "frameTable", tree->frames.count);
	COLUMN(out, "address", &tree->frames, frame,
	       put_number(out, frame_address(firefox->model, frame)));
	COLUMN(out, "inlineDepth", &tree->frames, frame, put_number(out, frame->inline_depth));
	COLUMN(out, "category", &tree->frames, frame,
	       put_number(out, category_of(firefox, &tree->functions.items[frame->function])));
	COLUMN(out, "func", &tree->frames, frame, put_number(out, frame->function));
	COLUMN(out, "line", &tree->frames, frame,
	       put_number_or_null(out, (int64_t)frame->line ?: NONE));
	put_constant_column(out, "subcategory", tree->frames.count, "0");
	put_constant_column(out, "nativeSymbol", tree->frames.count, "null");
	put_constant_column(out, "innerWindowID", tree->frames.count, "null");
	put_constant_column(out, "column", tree->frames.count, "null");
	fputs("},\n", out);
}

static void put_functions(struct firefox *firefox)
{
	FILE *out = firefox->out;
	const struct call_tree *tree = &firefox->gathered.tree;
	begin_table(out, "funcTable", tree->functions.count);
	COLUMN(out, "name", &tree->functions, function, put_string_index(firefox, function->name));
	COLUMN(out, "resource", &tree->functions, function,
	       put_number(out, index_in(&firefox->files, function->file)));
	COLUMN(out, "source", &tree->functions, function,
	       put_number_or_null(out, index_in(&firefox->sources, function->source)));
	put_constant_column(out, "isJS", tree->functions.count, "false");
	put_constant_column(out, "relevantForJS", tree->functions.count, "false");
	put_constant_column(out, "lineNumber", tree->functions.count, "null");
	put_constant_column(out, "columnNumber", tree->functions.count, "null");
	fputs("},\n", out);
}

static void put_shared(struct firefox *firefox)
{
	FILE *out = firefox->out;
	const struct model *model = firefox->model;
	fputs(",\n\"shared\":{", out);
	put_frames(firefox);
	put_functions(firefox);
	begin_table(out, "resourceTable", firefox->files.count);
	COLUMN(out, "lib", &firefox->files, row, put_number(out, row - firefox->files.items));
	COLUMN(out, "name", &firefox->files, row,
	       put_string_index(firefox, file_short_name(model, (uint32_t)row->key)));
	put_constant_column(out, "host", firefox->files.count, "null");
	put_constant_column(out, "type", firefox->files.count, "1");
	fputs("},", out);
	begin_table(out, "sources", firefox->sources.count);
	COLUMN(out, "filename", &firefox->sources, row,
	       put_string_index(firefox, model->sources.items[row->key]));
	put_constant_column(out, "uuid", firefox->sources.count, "null");
	fputs("},\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],"
	      "\"functionSize\":[]}",
	      out);
	COLUMN(out, "stringArray", &firefox->strings.strings, text, put_text(out, *text));
	fputc('}', out);
}

static void put_library(struct firefox *firefox, const struct file *file)
{
	// The first 16 bytes of the build id, read as a GUID, and an age of 0.
	static const uint8_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	struct binary_id id = binary_id_of(file);
	char breakpad_id[2 * sizeof(order) + 2];
	for (size_t i = 0; i < sizeof(order); i++)
		snprintf(breakpad_id + 2 * i, 4, "%02X0", id.bytes[order[i]]);
	const char *name = path_short_name(file->path);
	json_t *library = json_pack("{ss ss ss ss ss ss ss?}", "name", name, "debugName", name,
				    "path", file->path, "debugPath", file->path, "arch",
				    firefox->model->info.machine, "breakpadId", breakpad_id,
				    "codeId", *file->build_id ? file->build_id : NULL);
	must(json_print(library, firefox->out, &(struct error){ "" }));
}

static void put_meta(struct firefox *firefox)
{
	FILE *out = firefox->out;
	const struct capture_info *info = &firefox->model->info;
	const struct selection *selection = firefox->job->selection;
	fprintf(out, "{\"meta\":{%s,\"interval\":", fixed_meta);
	put_ms(out, info->interval_ns > 0 ? info->interval_ns : NS_PER_MS);
	fputs(",\"startTime\":", out);
	put_ms(out, model_wall_time(firefox->model, selection->since));
	fputs(",\"profilingStartTime\":0,\"profilingEndTime\":", out);
	put_time(firefox, selection->until);
	fprintf(out, ",\"logicalCPUs\":%" PRIu32 ",\"oscpu\":", info->online_cpus);
	put_text(out, info->system);
	fputs(",\"product\":", out);
	put_text(out,
		 firefox->job->options.with_args && *info->command ? info->command : "profilerd");
	fputc('}', out);
}

static int write_firefox(const struct export_job *job, FILE *out, struct error *err)
{
	AUTO(firefox_deinit) struct firefox firefox = { job, recording_model(job->recording), out };
	int result = firefox_threads_gather(&firefox.gathered, job, err);
	if (result < 0)
		return result;
	put_meta(&firefox);
	put_threads(&firefox);
	put_shared(&firefox);
	COLUMN(out, "libs", &firefox.files, row,
	       put_library(&firefox, &firefox.model->files.items[row->key]));
	fputs("}\n", out);
	return 0;
}

const struct export_format firefox_format = {
	.name = "firefox",
	.is_of_samples = true,
	.viewer = &(const struct export_viewer){ "https://profiler.firefox.com", "/from-url/", true,
						 "profile.json", "application/json" },
	.write_recording = write_firefox,
};

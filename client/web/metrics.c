#include "client/web/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/platform.h"
#include "client/analysis/io_stats.h"
#include "client/analysis/thread_times.h"
#include "client/lib/profilerd.h"
#include "client/web/query.h"

// A series never changes its label, so the places go to the first who use this much CPU at once.
#define MAX_LABELS 100
#define ADMISSION_NS (5 * NS_PER_MS)
#define OTHER_LABEL "[other]"

// Buckets end at powers of two, where a histogram's counts are exact: from 1 us to 17 s.
#define FIRST_BUCKET_BIT 10
#define LAST_BUCKET_BIT 34
#define BUCKET_STEP 2

static void label_table_deinit(label_table *table)
{
	ARRAY_FOREACH(table, row) {
		free(row->label);
		histogram_deinit(&row->latencies);
	}
	keyed_deinit(table);
}

void metrics_deinit(struct metrics *metrics)
{
	histogram_deinit(&metrics->run_queue);
	label_table_deinit(&metrics->commands);
	label_table_deinit(&metrics->cgroups);
	label_table_deinit(&metrics->devices);
}

static struct labelled_figures *row_for(label_table *table, const char *label, bool deserves_own)
{
	if (!KEYED_FIND(table, id_mix_text(0, label)) &&
	    (table->count >= MAX_LABELS || !deserves_own))
		label = OTHER_LABEL;
	struct labelled_figures *row = KEYED_AT(table, id_mix_text(0, label));
	if (!row->label && !(row->label = strdup(label)))
		exit_out_of_memory();
	return row;
}

static void add_groups(label_table *table, const struct thread_times *times, enum group_by by)
{
	AUTO(time_table_deinit) time_table groups = thread_times_by(times, by);
	ARRAY_FOREACH(&groups, group) {
		const char *name =
			group_identify(times->observer.pass->model, by, (uint32_t)group->key).name;
		struct labelled_figures *row = row_for(table, name, group->rank >= ADMISSION_NS);
		row->run_ns += group->state_ns[STATE_RUNNING];
		row->runnable_ns += time_figures_runnable(group);
	}
}

static int count_time(struct metrics *metrics, const struct query *query, struct error *err)
{
	AUTO(pass_deinit)
	struct pass pass = pass_over(source_model(query->source), &query->selection);
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	thread_times_observe(&times, &pass);
	int result = query_scan(query, &pass, err);
	if (result < 0)
		return result;
	add_groups(&metrics->commands, &times, BY_COMMAND);
	add_groups(&metrics->cgroups, &times, BY_CGROUP);
	return 0;
}

static int count_latencies(struct metrics *metrics, const struct query *query, struct error *err)
{
	AUTO(pass_deinit)
	struct pass pass = pass_over(source_model(query->source), &query->selection);
	AUTO(thread_times_deinit) struct thread_times times = { 0 };
	AUTO(io_stats_deinit) struct io_stats io = { 0 };
	thread_times_observe(&times, &pass);
	io_stats_observe(&io, &pass);
	int result = time_index_scan_ends(query->source->index, &query->in_index, &pass, err);
	if (result < 0)
		return result;

	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&times);
	AUTO(histogram_deinit) struct histogram delays = time_figures_delays(&total);
	must(histogram_merge(&metrics->run_queue, &delays));
	ARRAY_FOREACH(&io.devices, device) {
		struct labelled_figures *row =
			row_for(&metrics->devices, pass.model->devices.items[device->key], true);
		row->read_bytes += device->read_bytes;
		row->written_bytes += device->written_bytes;
		must(histogram_merge(&row->latencies, &device->latencies));
	}
	ARRAY_FOREACH(&pass.model->losses, loss) {
		if (loss->time >= query->selection.since && loss->time <= query->selection.until)
			metrics->lost += loss->count;
	}
	return 0;
}

int metrics_update(struct metrics *metrics, struct source *source, struct error *err)
{
	int result = source_complete(source, err);
	if (result < 0)
		return result;
	// More events can come at the very end of a source that grows.
	int64_t until = time_index_end(source->index) - (source->state != SOURCE_COMPLETE);
	int64_t start = time_index_start(source->index);
	if (until <= MAX(metrics->counted_until, start))
		return 0;
	struct query time = query_of_range(source, MAX(metrics->counted_until, start), until);
	struct query ends = query_of_range(source, MAX(metrics->counted_until + 1, start), until);
	metrics->counted_until = until;
	return count_time(metrics, &time, err) ?: count_latencies(metrics, &ends, err);
}

static double seconds(int64_t ns)
{
	return (double)ns / (double)NS_PER_S;
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP profilerd_%s %s\n# TYPE profilerd_%s %s\n", name, help, name, type);
}

static void print_single(FILE *out, const char *name, const char *help, double value)
{
	print_heading(out, name, strstr(name, "_total") ? "counter" : "gauge", help);
	fprintf(out, "profilerd_%s %.15g\n", name, value);
}

// A series' name and first label. The caller closes the braces.
struct series {
	const char *name, *key, *label;
};

static void open_series(FILE *out, const struct series *series, const char *suffix)
{
	fprintf(out, "profilerd_%s%s{", series->name, suffix);
	if (!series->key)
		return;
	fprintf(out, "%s=\"", series->key);
	for (const char *at = series->label; *at; at++) {
		if (strchr("\\\"\n", *at))
			fputc('\\', out);
		fputc(*at == '\n' ? 'n' : *at, out);
	}
	fputc('"', out);
}

static void print_value(FILE *out, const struct series *series, const char *suffix, double value)
{
	if (series->key)
		open_series(out, series, suffix);
	else
		fprintf(out, "profilerd_%s%s", series->name, suffix);
	fprintf(out, "%s %.15g\n", series->key ? "}" : "", value);
}

static void print_histogram(FILE *out, const struct series *series,
			    const struct histogram *histogram)
{
	const char *comma = series->key ? "," : "";
	for (int bit = FIRST_BUCKET_BIT; bit <= LAST_BUCKET_BIT; bit += BUCKET_STEP) {
		int64_t bound = (int64_t)1 << bit;
		open_series(out, series, "_bucket");
		fprintf(out, "%sle=\"%.15g\"} %" PRIu64 "\n", comma, seconds(bound - 1),
			histogram_count_below(histogram, bound));
	}
	open_series(out, series, "_bucket");
	fprintf(out, "%sle=\"+Inf\"} %" PRIu64 "\n", comma, histogram->count);
	print_value(out, series, "_sum", seconds(histogram->total));
	print_value(out, series, "_count", (double)histogram->count);
}

static void print_groups(FILE *out, const label_table *table, const char *key, bool has_scheduling)
{
	for (int runnable = 0; runnable <= has_scheduling; runnable++) {
		char name[64];
		snprintf(name, sizeof(name), "%s_%s_seconds_total", key,
			 runnable ? "runnable" : "cpu");
		print_heading(out, name, "counter",
			      runnable ? "Time that threads waited for a CPU."
				       : "Time that threads ran.");
		ARRAY_FOREACH(table, row) {
			print_value(out, &(struct series){ name, key, row->label }, "",
				    seconds(runnable ? row->runnable_ns : row->run_ns));
		}
	}
}

static void print_devices(FILE *out, const label_table *devices)
{
	const char *name = "io_latency_seconds";
	print_heading(out, name, "histogram", "From when a device got a block request to its end.");
	ARRAY_FOREACH(devices, row)
		print_histogram(out, &(struct series){ name, "device", row->label },
				&row->latencies);
	for (int written = 0; written < 2; written++) {
		name = written ? "io_written_bytes_total" : "io_read_bytes_total";
		print_heading(out, name, "counter", "Bytes that block requests moved.");
		ARRAY_FOREACH(devices, row) {
			print_value(out, &(struct series){ name, "device", row->label }, "",
				    (double)(written ? row->written_bytes : row->read_bytes));
		}
	}
}

static void print_daemon(FILE *out, const char *socket_path)
{
	struct profilerd *connection = profilerd_create();
	const struct profilerd_status *status;
	bool up = connection && profilerd_connect(connection, socket_path) == 0 &&
		  profilerd_status(connection, &status) == 0;
	print_single(out, "daemon_up", "Whether the daemon answers.", up);
	if (up) {
		print_single(out, "daemon_cpu_seconds_total",
			     "CPU time of the daemon, for all its subscribers.",
			     seconds(status->cpu_ns));
		print_single(out, "daemon_peak_resident_bytes",
			     "Peak memory of the daemon, rings included.",
			     (double)status->peak_resident_bytes);
	}
	profilerd_destroy(connection);
}

void metrics_print(const struct metrics *metrics, const struct source *source,
		   const char *socket_path, FILE *out)
{
	const struct model *model = source_model(source);
	bool has_scheduling = model_has(model, HAS_SCHEDULING);
	if (has_scheduling) {
		struct series series = { "run_queue_latency_seconds" };
		print_heading(out, series.name, "histogram",
			      "Waits for a CPU, after a wake-up or a preemption.");
		print_histogram(out, &series, &metrics->run_queue);
	}
	if (model_has(model, HAS_IO))
		print_devices(out, &metrics->devices);
	print_groups(out, &metrics->commands, "command", has_scheduling);
	print_groups(out, &metrics->cgroups, "cgroup", has_scheduling);
	print_single(out, "lost_events_total", "Events that were lost.", (double)metrics->lost);
	print_single(out, "web_cpu_seconds_total", "CPU time of profctl web, with its recorder.",
		     seconds(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID)));
	print_single(out, "web_peak_resident_bytes", "Peak memory of profctl web.",
		     (double)platform_peak_resident_bytes());
	if (source->follows)
		print_daemon(out, socket_path);
}

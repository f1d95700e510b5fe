// profctl export
#include "client/profctl/export_output.h"
#include "client/profctl/input.h"
#include "client/profctl/viewer.h"
#include "client/store/output_file.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

static struct export_options options;
static int format_index = -1;
static const char *output;
static bool wants_viewer;

static void warn_of_losses(const struct export_job *job)
{
	uint64_t lost = 0;
	bool has_gap = false;
	ARRAY_FOREACH(&recording_model(job->recording)->losses, loss) {
		if (!export_has_loss(job, loss))
			continue;
		lost += loss->count;
		has_gap |= loss->place == LOST_IN_GAP;
	}
	if (lost)
		terminal_line(stderr,
			      "profctl: the export lacks %s event%s that the recording lost",
			      COUNT(lost), PLURAL(lost));
	if (has_gap)
		terminal_line(stderr, "profctl: the export has a gap in which no recorder ran");
}

static int show_in_viewer(const struct export_format *format, const struct export_job *job,
			  struct error *err)
{
	AUTO(file_cleanup) FILE *scratch = tmpfile();
	if (!scratch)
		return error_errno(err, "cannot make a scratch file");
	int result = export_write(format, job, scratch, err);
	if (result == 0 && (fflush(scratch) != 0 || ferror(scratch)))
		return error_errno(err, "cannot write a scratch file");
	return result ?: viewer_serve(format->viewer, fileno(scratch), err);
}

static int run_export(const struct invocation *invocation, struct error *err)
{
	if (format_index < 0)
		return error_usage(err, "export needs a format: --format FORMAT");
	const struct export_format *format = export_formats[format_index];
	if (wants_viewer && !format->viewer)
		return error_usage(err, "--open goes with the formats firefox and perfetto");
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection;
	int result = input_open(invocation, invocation_argument(invocation, 0), &recording,
				&selection, err);
	if (result < 0)
		return result;
	struct export_job job = { recording, &selection, options };
	if ((result = export_check(format, &job, err)) < 0)
		return result;
	warn_of_losses(&job);
	if (output || !wants_viewer)
		result = output_check_differs(output, recording_path(recording), err)
				 ?: export_output(format, &job, output, err);
	return result == 0 && wants_viewer ? show_in_viewer(format, &job, err) : result;
}

const struct command export_command = {
	.name = "export",
	.summary = "write a recording in another program's format",
	.synopsis = "[FILE] --format FORMAT [OPTIONS]",
	.description = "Writes FILE (default " DEFAULT_RECORDING ") in one of these formats:\n"
		       "  folded     a line for each stack, for flamegraph.pl and speedscope\n"
		       "  pprof      for go tool pprof, Pyroscope and speedscope\n"
		       "  firefox    samples and IO by thread, for the Firefox Profiler\n"
		       "  perfetto   scheduling, wake-ups, samples and IO, for Perfetto\n"
		       "  callgrind  for KCachegrind and callgrind_annotate\n"
		       "  haiku      scheduling and IO, for Haiku's DebugAnalyzer\n"
		       "  sqlite     the tables of profctl query, for any SQLite client\n"
		       "  html       the dashboard as one file, for a bug report\n",
	.examples = "profctl export --format folded | flamegraph.pl >cpu.svg\n"
		    "profctl export --format pprof --view offcpu -o waits.pb.gz\n"
		    "profctl export build.db --format firefox --reuse-threads --open\n"
		    "profctl export --format perfetto --since 12s --until 18s -o spike.pftrace\n",
	.max_arguments = 1,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "format", 0, OPTION_CHOICE, &format_index, "FORMAT", "one of the above",
			  export_format_names },
			{ "view", 0, OPTION_CHOICE, &options.view, "VIEW",
			  "whose stacks: cpu (the default), offcpu or wall", profile_view_names },
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "where to write; the default is stdout" },
			{ "reuse-threads", 0, OPTION_FLAG, &options.reuse_threads, NULL,
			  "one track for threads or processes of one name that never overlap" },
			{ "with-args", 0, OPTION_FLAG, &options.with_args, NULL,
			  "include command lines, which can hold secrets" },
			{ "open", 0, OPTION_FLAG, &wants_viewer, NULL,
			  "show firefox or perfetto in its viewer, in your browser" },
			{ 0 },
		},
	.run = run_export,
};

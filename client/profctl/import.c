// profctl import
#include "client/import/import.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/read_all.h"
#include "client/profctl/import_kdebug.h"
#include "client/profctl/input.h"
#include "client/store/output_file.h"
#include "client/store/writer.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

static const char *output = DEFAULT_RECORDING;
static int64_t interval_ns = NS_PER_MS;

struct conversion {
	struct import import;
	struct recording_writer *writer;
	int64_t modified_ns; // since 1970
};

static void conversion_deinit(struct conversion *conversion)
{
	recording_writer_destroy(conversion->writer);
	model_destroy(conversion->import.model);
}

// The inputs have no wall clock, so they are taken to end when their file was last written.
static int take_batch(struct import *import, const struct event_batch *batch, struct error *err)
{
	struct conversion *conversion = CONTAINER_OF(import, struct conversion, import);
	if (!conversion->writer) {
		const struct capture_info *info = &import->model->info;
		int64_t wall_ns = conversion->modified_ns - (info->end_time - info->start_time);
		model_add_clocks(import->model,
				 (struct clock_reading){ info->start_time, info->start_time,
							 MAX(wall_ns, 0) });
		int result = recording_writer_create(output, NULL, &conversion->writer, err)
				     ?: recording_writer_begin(conversion->writer, import->model,
							       NULL, err);
		if (result < 0)
			return result;
	}
	return recording_writer_add(conversion->writer, batch, err);
}

static void print_next_step(void)
{
	fputs("Next: profctl report ", stderr);
	terminal_shell_word(stderr, output);
	fputc('\n', stderr);
}

static int convert_kdebug(const char *path, struct error *err)
{
	struct kdebug_totals totals;
	int result = import_kdebug(path, output, &totals, err);
	if (result < 0)
		return result;
	terminal_line(stderr, "Wrote %s: %s, %s events, %s lost.", output,
		      DURATION(totals.duration_ns), COUNT(totals.events), COUNT(totals.lost));
	print_next_step();
	return 0;
}

static int finish(struct conversion *conversion, struct error *err)
{
	const struct import *import = &conversion->import;
	const struct model *model = import->model;
	int result = recording_writer_end(conversion->writer, err);
	if (*import->shortfall)
		recording_writer_note_failure(conversion->writer, import->shortfall);
	if ((result = result ?: recording_writer_finish(conversion->writer, err)) < 0)
		return result;

	size_t threads = 0;
	for (size_t id = 1; id < model->threads.count; id++)
		threads += !thread_is_stand_in(&model->threads.items[id]);
	if (*import->shortfall)
		terminal_line(stderr, "profctl: %s is incomplete: %s", output, import->shortfall);
	if (import->skipped)
		terminal_line(stderr,
			      "profctl: left out %s event%s that scheduling_recorder never writes",
			      COUNT(import->skipped), PLURAL(import->skipped));
	terminal_line(stderr, "Wrote %s: %s of %s thread%s.", output,
		      DURATION(model->info.end_time - model->info.start_time), COUNT(threads),
		      PLURAL(threads));
	print_next_step();
	return 0;
}

static int convert(const char *name, struct cursor input, int64_t modified_ns, struct error *err)
{
	AUTO(conversion_deinit)
	struct conversion conversion = { { name, model_create(), interval_ns, take_batch },
					 .modified_ns = modified_ns };
	if (!conversion.import.model)
		return error_no_memory(err);
	int result = import_is_haiku(input) ? import_haiku(&conversion.import, input, err)
					    : import_folded(&conversion.import, input, err);
	return result ?: finish(&conversion, err);
}

static int run_import(const struct invocation *invocation, struct error *err)
{
	const char *path = invocation_argument(invocation, 0);
	bool is_stdin = strcmp(path, "-") == 0;
	const char *name = is_stdin ? "the input" : path;
	if (interval_ns > NS_PER_S)
		return error_usage(err, "--interval takes at most 1s");
	AUTO_CLOSE int fd =
		is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, "cannot read %s", name);
	if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode))
		return error_set(err, -EINVAL,
				 "cannot read %s: it is a device, not a file or a pipe", name);
	int result = output_check_differs(output, path, err);
	if (result < 0)
		return result;
	char start[4];
	if (!is_stdin && import_is_kdebug(start, bytes_read_at(fd, start, sizeof(start), 0)))
		return convert_kdebug(path, err);
	AUTO_FREE char *bytes = NULL;
	ssize_t size = read_all(fd, &bytes);
	if (size < 0)
		return error_system(err, (int)size, "cannot read %s", name);
	if (import_is_kdebug(bytes, (size_t)size))
		return error_set(err, -ESPIPE,
				 "a kdebug trace is read twice, so it cannot come from a stream\n"
				 "  save it as a file, and give its name");
	int64_t modified_ns = S_ISREG(status.st_mode) ? status.st_mtime * NS_PER_S
						      : clock_read_ns(CLOCK_REALTIME);
	return convert(name, cursor_over(bytes, (size_t)size), modified_ns, err);
}

const struct command import_command = {
	.name = "import",
	.summary = "make a recording from another profiler's file",
	.synopsis = "INPUT [-o FILE] [OPTIONS]",
	.description = "Reads INPUT (- for stdin), which is known by its contents:\n"
		       "  a file from Haiku's scheduling_recorder\n"
		       "  a raw kdebug trace from macOS or iOS (version 2)\n"
		       "  folded text, whose lines read: thread;outermost;...;leaf WEIGHT\n"
		       "A file that is cut short gives what it holds.\n",
	.examples = "profctl import boot.sched -o boot.db\n"
		    "perf script | stackcollapse-perf.pl | profctl import - --interval 1ns\n",
	.min_arguments = 1,
	.max_arguments = 1,
	.options =
		(const struct command_option[]){
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "where to write (default " DEFAULT_RECORDING ")" },
			{ "interval", 0, OPTION_DURATION, &interval_ns, "TIME",
			  "what a weight of 1 in folded text stands for (default 1ms)" },
			{ 0 },
		},
	.run = run_import,
};

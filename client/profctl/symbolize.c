// profctl symbolize
#include <string.h>

#include "base/text.h"
#include "client/model/location_names.h"
#include "client/profctl/input.h"
#include "client/store/output_file.h"
#include "client/store/save.h"
#include "client/symbols/debuginfod.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

#define MISSING_FILES_SHOWN 10

static text_list debug_dirs;
static bool debuginfod;
static const char *output;

DEFINE_CLEANUP(symbolizer_cleanup, struct symbolizer *, symbolizer_destroy)

static int check_sources(struct error *err)
{
	for (size_t i = 0; i < debug_dirs.count; i++)
		if (access(debug_dirs.items[i], R_OK) < 0)
			return error_errno(err, "cannot read %s", debug_dirs.items[i]);
	if (!debuginfod)
		return 0;
	if (!(getenv("DEBUGINFOD_URLS") ?: "")[0])
		return error_usage(err, "--debuginfod needs a server's URL in DEBUGINFOD_URLS");
	struct debuginfod *client = debuginfod_create();
	debuginfod_destroy(client);
	return client ? 0
		      : error_set(err, -ENOENT,
				  "cannot load the debuginfod client\n"
				  "  sudo apt-get install libdebuginfod1");
}

// Returns whether anything was gained.
static bool print_results(const struct model *model, const struct naming_result *results)
{
	bool has_gains = false;
	for (size_t i = 0; i < model->files.count; i++) {
		const struct naming_result *result = &results[i];
		if (!result->gained_names && !result->gained_lines)
			continue;
		has_gains = true;
		terminal_line(stderr, "%s: %s more addresses have names, %s more have lines",
			      model->files.items[i].path, COUNT(result->gained_names),
			      COUNT(result->gained_lines));
	}
	size_t missing = 0;
	for (size_t i = 0; i < model->files.count; i++) {
		const struct file *file = &model->files.items[i];
		if (results[i].unnamed && ++missing <= MISSING_FILES_SHOWN)
			terminal_line(stderr, "%s: %s addresses still have no name (%s%s)",
				      file->path, COUNT(results[i].unnamed),
				      file->build_id[0] ? "build id " : "it has no build id",
				      file->build_id);
	}
	if (missing > MISSING_FILES_SHOWN)
		terminal_line(stderr, "Names are also missing in %s more files.",
			      COUNT(missing - MISSING_FILES_SHOWN));
	return has_gains;
}

// The new file takes its name only once it is complete, and the old one is closed.
static int replace(struct recording **recording, const struct selection *everything,
		   const char *path, struct error *err)
{
	AUTO_FREE char *unfinished = text_format("%s.%d.new", path, getpid());
	if (!unfinished)
		return error_no_memory(err);
	int result = recording_save(*recording, everything, unfinished, err);
	recording_close(TAKE_PTR(*recording));
	result = result ?: output_file_create(path, err);
	if (result == 0 && rename(unfinished, path) < 0)
		result = error_errno(err, "cannot write %s", path);
	if (result < 0)
		unlink(unfinished);
	else
		terminal_line(stderr, "Wrote %s.", path);
	return result;
}

static int run_symbolize(const struct invocation *invocation, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection everything;
	int result = check_sources(err)
			     ?: input_open(invocation, invocation_argument(invocation, 0),
					   &recording, &everything, err);
	if (result < 0)
		return result;

	struct model *model = recording_model_to_change(recording);
	AUTO(symbolizer_cleanup)
	struct symbolizer *symbolizer = symbolizer_create(
		&(struct symbolizer_options){ debug_dirs.items, debug_dirs.count, debuginfod });
	AUTO_FREE struct naming_result *results = calloc(model->files.count, sizeof(*results));
	AUTO_FREE char *path = strdup(output ?: recording_path(recording));
	if (!symbolizer || !results || !path ||
	    locations_name_again(model, symbolizer, results) < 0)
		return error_no_memory(err);
	if (print_results(model, results) || output)
		return replace(&recording, &everything, path, err);
	terminal_line(stderr, "Found nothing to add, so %s is unchanged.", path);
	return 0;
}

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "add names and lines from debug files",
	.synopsis = "[FILE] [--debug-dir DIR]... [OPTIONS]",
	.description =
		"Names what a stripped host could not, from debug files or unstripped programs that\n"
		"have the same build ids. /usr/lib/debug is searched too. The result replaces FILE,\n"
		"which is kept as FILE.old.\n",
	.examples = "profctl symbolize profile.db --debug-dir ~/builds/v2.3\n"
		    "profctl symbolize profile.db --debuginfod -o named.db\n",
	.max_arguments = 1,
	.options =
		(const struct command_option[]){
			{ "debug-dir", 0, OPTION_TEXTS, &debug_dirs, "DIR",
			  "search here, at any depth; can be repeated" },
			{ "debuginfod", 0, OPTION_FLAG, &debuginfod, NULL,
			  "also ask the servers in $DEBUGINFOD_URLS" },
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "write here, and leave FILE as it is" },
			{ 0 },
		},
	.run = run_symbolize,
};

#include "client/report/summary.h"

#include <ctype.h>
#include <math.h>
#include <sys/stat.h>

#include "client/analysis/parallelism.h"
#include "client/analysis/processes.h"
#include "client/report/view.h"
#include "client/store/scan.h"
#include "client/text/terminal.h"

#define CHART_ROWS 3
#define STRETCH_ROWS 3
#define COMMAND_ROWS 2
#define FUNCTION_ROWS 5
#define WAIT_ROWS 3
#define FEWEST_SAMPLES 10
#define FEWEST_PROCESSES_OF_A_JOB 4

struct summary {
	struct view view;
	struct processes processes;
	struct parallelism parallelism;
	struct profile profile;
	struct waits waits;
	struct head_count heads;
	stretch_table stretches;
	struct time_figures total;
	int32_t tid_to_ask_about;
};

static void summary_deinit(struct summary *summary)
{
	processes_deinit(&summary->processes);
	parallelism_deinit(&summary->parallelism);
	profile_deinit(&summary->profile);
	waits_deinit(&summary->waits);
	keyed_deinit(&summary->stretches);
	time_figures_deinit(&summary->total);
	view_deinit(&summary->view);
}

static void write_heading(struct summary *summary)
{
	const struct model *model = summary->view.model;
	const struct capture_info *info = &model->info;
	size_t processes = summary->heads.processes;
	struct phrase rest = info->exit_status >= 0 ? phrase_printf(" (exit %d)", info->exit_status)
						    : (struct phrase){ "" };
	phrase_add(&rest, ": %s process%s, %u CPU%s, %.8s to %s.", COUNT(processes),
		   processes == 1 ? "" : "es", info->online_cpus, PLURAL(info->online_cpus),
		   units_clock(model_wall_time(model, info->start_time)).text,
		   units_clock(model_wall_time(model, info->end_time)).text);
	struct phrase line =
		phrase_printf("Recorded %s of %s", DURATION(pass_duration(&summary->view.pass)),
			      view_is_of_command(&summary->view) ? info->command : info->scope);
	size_t columns = TERMINAL_COLUMNS - MIN(strlen(rest.text), TERMINAL_COLUMNS - 30);
	page_line(summary->view.page, "%s%s", phrase_cut(line.text, columns).text, rest.text);
	page_gap(summary->view.page);
}

// Keeps the stretches that cost a job much. Those of a server, or of a program that never tried to
// use several CPUs, say nothing.
static void find_stretches(struct summary *summary)
{
	const struct view *view = &summary->view;
	int64_t duration_ns = pass_duration(&view->pass);
	bool many = summary->heads.processes >= FEWEST_PROCESSES_OF_A_JOB;
	bool overlapped = summary->parallelism.serial_ns < duration_ns / 10 * 9;
	if (!(many || overlapped) || !view_is_of_command(view))
		return;
	stretch_table *stretches = &summary->stretches;
	*stretches = parallelism_stretches(&summary->parallelism);
	stretches->count = MIN(stretches->count, STRETCH_ROWS);
	while (stretches->count &&
	       stretches->items[stretches->count - 1].length_ns < duration_ns / (many ? 40 : 10))
		stretches->count--;
}

static void write_cpu_time(struct summary *summary)
{
	struct view *view = &summary->view;
	uint32_t cpus = MAX(view->model->info.online_cpus, 1);
	int64_t run_ns = summary->total.state_ns[STATE_RUNNING];
	struct phrase line = phrase_printf(
		"CPU time %s: %.2f of %u CPU%s on average.", DURATION(run_ns),
		(double)run_ns / (double)MAX(pass_duration(&view->pass), 1), cpus, PLURAL(cpus));
	if (summary->stretches.count && cpus > 1)
		phrase_add(&line, " With %s busy it would have taken %s.",
			   cpus == 2 ? "both" : "all", DURATION(run_ns / cpus));
	else if (time_figures_runnable(&summary->total) > run_ns / 10)
		phrase_add(&line, " Threads also waited %s for a CPU.",
			   DURATION(time_figures_runnable(&summary->total)));
	page_line(view->page, "%s", line.text);
	page_gap(view->page);
}

static void write_chart(struct summary *summary)
{
	struct view *view = &summary->view;
	double cpus[CHART_COLUMNS], peak = 1;
	parallelism_chart(&summary->parallelism, cpus);
	for (size_t i = 0; i < CHART_COLUMNS; i++)
		peak = MAX(peak, ceil(cpus[i] - 0.05));
	double band = ceil(peak / CHART_ROWS);
	int rows = (int)ceil(peak / band);
	for (int row = rows; row > 0; row--)
		page_line(view->page, "%-9s %3.0f |%s", row == rows ? "CPUs used" : "", row * band,
			  chart_band(cpus, (row - 1) * band, row * band).text);
	page_line(view->page, "%15s%s", "", chart_axis(0, pass_duration(&view->pass)).text);
	page_gap(view->page);
}

static struct phrase describe_stretch(const struct view *view, const struct serial_stretch *stretch)
{
	const struct team *team = &view->model->teams.items[stretch->team];
	const struct thread *thread = pass_actor_thread(&view->pass, stretch->actor);
	if (!stretch->team)
		return phrase_printf("one thread after another");
	if (!stretch->actor)
		return phrase_printf("one after another, under %s (pid %d)",
				     phrase_command(team, 30).text, team->pid);
	if (!thread_is_main(thread))
		return phrase_printf("thread %s of %s",
				     phrase_actor(&view->pass, stretch->actor).text, team->name);

	// A program's arguments say what it computes. What it waits for is its parent's affair.
	bool with_parent = team->parent && stretch->blocked_ns > stretch->length_ns / 2;
	struct phrase text = phrase_printf(
		"%s (pid %d)", phrase_command(team, with_parent ? 22 : 54).text, team->pid);
	if (with_parent)
		phrase_add(&text, ", under %s",
			   phrase_command(&view->model->teams.items[team->parent], 24).text);
	return text;
}

static const char *state_of_stretch(const struct model *model, const struct serial_stretch *stretch)
{
	if (stretch->blocked_ns < stretch->length_ns / 2)
		return stretch->running_ns > stretch->length_ns / 3 ? "running" : "runnable";
	enum profilerd_wait_kind kind = model->wait_objects.items[stretch->wait_object.leader].kind;
	return kind == PROFILERD_WAIT_SLEEP ? "sleeping"
	       : kind == PROFILERD_WAIT_IO  ? "in IO"
					    : "blocked";
}

static void write_stretches(struct summary *summary)
{
	struct view *view = &summary->view;
	struct page *page = view->page;
	int64_t duration_ns = pass_duration(&view->pass);
	page_line(page, "At most one thread was ready to run for %s. Longest stretches:",
		  DURATION(summary->parallelism.serial_ns));
	page->indent += 2;
	page_table(page, "stretches", 0, 0);
	ARRAY_FOREACH(&summary->stretches, row) {
		page_row(page);
		page_number(page, "FROM", NULL, 0,
			    view_offset(view, row->start, duration_ns / 40).text);
		page_duration(page, "LENGTH", NULL, row->length_ns);
		page_text(page, "STATE", NULL, state_of_stretch(view->model, row));
		page_text(page, "COMMAND", NULL, describe_stretch(view, row).text);
		if (!summary->tid_to_ask_about)
			summary->tid_to_ask_about = pass_actor_thread(&view->pass, row->actor)->tid;
	}
	page_end(page);
	page->indent -= 2;
	page_gap(page);
}

static void write_commands(struct summary *summary)
{
	struct view *view = &summary->view;
	AUTO(keyed_deinit) process_table commands = processes_by(&summary->processes, BY_COMMAND);
	size_t shown = MIN(commands.count, COMMAND_ROWS + 1);
	for (size_t i = shown; i < commands.count; i++) {
		struct process_figures *rest = &commands.items[shown - 1];
		time_figures_add(&rest->times, &commands.items[i].times);
		rest->runs += commands.items[i].runs;
		rest->longest_ns = MAX(rest->longest_ns, commands.items[i].longest_ns);
	}
	page_table(view->page, "commands", 0, 0);
	for (size_t i = 0; i < shown; i++) {
		const struct process_figures *row = &commands.items[i];
		bool is_rest = i == COMMAND_ROWS && commands.count > shown;
		page_row(view->page);
		page_text(view->page, "COMMAND", NULL,
			  is_rest ? PHRASE("%s others", COUNT(commands.count - i))
				  : view->model->teams.items[row->key].name);
		page_count(view->page, "RUNS", NULL, row->runs);
		page_duration(view->page, "CPU", NULL, row->times.state_ns[STATE_RUNNING]);
		if (model_has(view->model, HAS_SCHEDULING))
			page_duration(view->page, "RUNNABLE", NULL,
				      time_figures_runnable(&row->times));
		page_duration(view->page, "LONGEST RUN", NULL, row->longest_ns);
	}
	page_end(view->page);
	page_gap(view->page);
}

static void write_functions(struct summary *summary, size_t limit)
{
	AUTO(keyed_deinit) function_table functions = functions_of(&summary->profile);
	part_functions(&summary->view, &summary->profile, &functions, limit);
	page_gap(summary->view.page);
}

static void write_waits(struct summary *summary)
{
	struct view *view = &summary->view;
	AUTO(wait_table_deinit) wait_table sites = waits_by_site(&summary->waits, BY_STACK);
	AUTO(keyed_deinit) wait_table shown = { 0 };
	for (int idle = false; idle <= true; idle++) {
		ARRAY_FOREACH(&sites, site) {
			bool large = site->total_ns > pass_duration(&view->pass) / 50;
			if ((site->category == WAIT_IDLE) == idle && large &&
			    !wait_is_background(&view->pass, site))
				must(ARRAY_PUSH(&shown, *site));
		}
	}
	part_wait_sites(view, &shown, WAIT_ROWS);
	page_gap(view->page);
	ARRAY_FOREACH(&shown, site) {
		if (site->category != WAIT_IDLE && !summary->tid_to_ask_about)
			summary->tid_to_ask_about =
				pass_actor_thread(&view->pass, site->actor)->tid;
	}
}

// There is room for two tables.
static void write_findings(struct summary *summary)
{
	struct page *page = summary->view.page;
	bool many = summary->heads.processes >= FEWEST_PROCESSES_OF_A_JOB;
	find_stretches(summary);
	write_cpu_time(summary);
	page->indent = 2;
	page->omits_hidden = true;
	if (summary->heads.threads > 1 &&
	    summary->total.state_ns[STATE_RUNNING] > pass_duration(&summary->view.pass) / 20)
		write_chart(summary);
	if (summary->stretches.count)
		write_stretches(summary);
	if (many)
		write_commands(summary);
	if ((!many || !summary->stretches.count) && summary->profile.samples >= FEWEST_SAMPLES)
		write_functions(summary,
				summary->heads.threads > 1 ? FUNCTION_ROWS - 2 : FUNCTION_ROWS);
	if (!many && !summary->stretches.count)
		write_waits(summary);
	page->indent = 0;
}

static void write_footer(struct summary *summary)
{
	struct view *view = &summary->view;
	const struct capture_info *info = &view->model->info;
	const char *path = recording_path(view->recording);
	part_uncertainty(view, &summary->total);
	struct phrase quality = part_stack_quality(view, &summary->profile);
	struct phrase facts = view_losses(view);
	facts.text[0] = (char)toupper(facts.text[0]);
	if (*quality.text)
		phrase_add(&facts, "; %s", quality.text);
	struct stat file;
	page_line(view->page, "Wrote %s (%s); recording took %s of CPU.", path,
		  stat(path, &file) == 0 ? BYTES((uint64_t)file.st_size) : "moved since",
		  DURATION(info->recorder_cpu_ns));
	page_line(view->page, "%s.", facts.text);

	if (summary->heads.processes >= FEWEST_PROCESSES_OF_A_JOB && view_is_of_command(view))
		VIEW_NEXT(view, "report", "--view", "procs");
	else
		view_next(view, "report", (const char *const[]){ NULL });
	if (summary->tid_to_ask_about)
		VIEW_NEXT(view, "why", PHRASE("%d", summary->tid_to_ask_about));
}

int summary_print(struct recording *recording, FILE *out, struct error *err)
{
	const struct capture_info *info = &recording_model(recording)->info;
	struct selection everything = { info->start_time, info->end_time };
	struct report_options options = REPORT_OPTIONS_DEFAULT;
	AUTO(page_deinit) struct page page = page_for_text(out);
	AUTO(summary_deinit)
	struct summary summary = { view_of(recording, &everything, &options, &page) };
	struct pass *pass = &summary.view.pass;
	processes_observe(&summary.processes, pass);
	parallelism_observe(&summary.parallelism, pass);
	profile_observe(&summary.profile, pass, PROFILE_CPU);
	waits_observe(&summary.waits, pass);
	int result = recording_scan(recording, pass, err);
	if (result < 0)
		return result;

	summary.heads = head_count_of(pass);
	summary.total = thread_times_total(&summary.processes.times);
	write_heading(&summary);
	if (model_has(pass->model, HAS_SAMPLES | HAS_SCHEDULING))
		write_findings(&summary);
	write_footer(&summary);
	return 0;
}

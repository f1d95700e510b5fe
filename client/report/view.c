#include "client/report/view.h"

#include <string.h>

#include "client/store/scan.h"

#define MAX_WORDS 16

struct view view_of(struct recording *recording, const struct selection *selection,
		    const struct report_options *options, struct page *page)
{
	const struct model *model = recording_model(recording);
	return (struct view){ recording, model, selection,
			      options,	 page,	pass_over(model, selection) };
}

void view_deinit(struct view *view)
{
	pass_deinit(&view->pass);
}

static struct phrase name_events(uint32_t flags, const char *joint)
{
	static const struct {
		uint32_t flag;
		const char *name;
	} kinds[] = { { HAS_SAMPLES, "CPU samples" },
		      { HAS_SCHEDULING, "scheduling events" },
		      { HAS_IO, "block IO" } };
	struct phrase names = { "" };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (flags & kinds[i].flag)
			phrase_add(&names, "%s%s", *names.text ? joint : "", kinds[i].name);
	}
	return *names.text ? names : phrase_printf("processes and threads");
}

int view_require(const struct view *view, uint32_t flags, const char *purpose, struct error *err)
{
	if (model_has(view->model, flags))
		return 0;
	const char *path = recording_path(view->recording);
	return error_set(err, -ENODATA,
			 "%s needs %s, and %s holds only %s\n"
			 "  record again without --flags, or with %s among them\n"
			 "  profctl report shows what it does hold",
			 purpose, name_events(flags, " or ").text, path,
			 name_events(view->model->info.flags, " and ").text,
			 flags & HAS_SCHEDULING ? "sched,offcpu"
			 : flags & HAS_IO	? "io"
						: "samples");
}

struct loss_sum {
	uint64_t count;
	int64_t gap_ns;
};

static struct loss_sum sum_losses(const struct view *view)
{
	struct loss_sum sum = { 0 };
	ARRAY_FOREACH(&view->model->losses, loss) {
		int64_t overlap = MIN(loss->end_time, view->selection->until) -
				  MAX(loss->start_time, view->selection->since);
		if (overlap < 0)
			continue;
		sum.count += loss->count;
		sum.gap_ns += loss->place == LOST_IN_GAP ? overlap : 0;
	}
	return sum;
}

uint64_t view_lost(const struct view *view)
{
	return sum_losses(view).count;
}

struct phrase view_losses(const struct view *view)
{
	struct loss_sum sum = sum_losses(view);
	struct phrase phrase = phrase_printf("%s event%s %s", sum.count ? COUNT(sum.count) : "no",
					     PLURAL(sum.count), sum.count ? "LOST" : "lost");
	if (sum.gap_ns)
		phrase_add(&phrase, ", %s not recorded", DURATION(sum.gap_ns));
	return phrase;
}

void view_heading(struct view *view)
{
	const struct capture_info *info = &view->model->info;
	const struct selection *selection = view->selection;
	struct page *page = view->page;
	page_text(page, NULL, "file", recording_path(view->recording));
	page_text(page, NULL, "scope", info->scope);
	page_text(page, NULL, "command", info->command);
	page_duration(page, NULL, "start_time", selection->since);
	page_duration(page, NULL, "end_time", selection->until);
	page_duration(page, NULL, "duration_ns", pass_duration(&view->pass));
	page_count(page, NULL, "cpus", info->online_cpus);
	page_count(page, NULL, "lost", sum_losses(view).count);
}

bool view_is_of_system(const struct view *view)
{
	return strcmp(view->model->info.scope, "system") == 0;
}

bool view_is_of_command(const struct view *view)
{
	const struct capture_info *info = &view->model->info;
	if (!*info->command || view_is_of_system(view))
		return false;
	// With --pid, the command only set the length, and the main process was there before.
	ARRAY_FOREACH(&view->model->teams, team) {
		if (team->pid == info->main_pid && team->pid)
			return team->start_time >= info->start_time;
	}
	return false;
}

// An import has no time of day.
static bool view_has_clock(const struct view *view)
{
	return *view->model->info.host;
}

bool view_has_times(const struct view *view)
{
	return view_has_clock(view) || model_has(view->model, HAS_SCHEDULING);
}

int view_scan(struct view *view, struct error *err)
{
	int result = recording_scan(view->recording, &view->pass, err);
	if (result < 0)
		return result;

	const struct capture_info *info = &view->model->info;
	struct phrase line = phrase_printf(
		"%s%s", selection_limits_threads(view->selection) ? "part of " : "",
		phrase_cut(view_is_of_command(view) ? info->command : info->scope, 32).text);
	phrase_add(&line, "%s%s", *line.text ? ", " : "", DURATION(pass_duration(&view->pass)));
	if (view_has_clock(view))
		phrase_add(&line, " from %s",
			   units_clock(model_wall_time(view->model, view->selection->since)).text);
	if (info->online_cpus && view_has_times(view))
		phrase_add(&line, ", %u CPU%s", info->online_cpus, PLURAL(info->online_cpus));
	view_heading(view);
	page_line(view->page, "%s: %s, %s", recording_path(view->recording), line.text,
		  view_losses(view).text);
	page_gap(view->page);
	return 0;
}

enum group_by view_by(const struct view *view, enum group_by usual)
{
	return view->options->by == REPORT_DEFAULT ? usual : (enum group_by)view->options->by;
}

size_t view_limit(const struct view *view, size_t usual)
{
	if (view->options->limit != REPORT_DEFAULT)
		return (size_t)view->options->limit;
	return view->page->out ? usual : 0;
}

struct unit_text view_offset(const struct view *view, int64_t time, int64_t resolution_ns)
{
	return units_offset(MAX(time - view->model->info.start_time, 0), resolution_ns);
}

void view_next(struct view *view, const char *verb, const char *const *words)
{
	const char *all[MAX_WORDS] = { verb, recording_path(view->recording) };
	size_t count = 2;
	bool has_range = false;
	for (; *words; words++) {
		has_range |= strcmp(*words, "--since") == 0;
		all[count++] = *words;
	}
	int64_t resolution_ns = pass_duration(&view->pass) / 100;
	struct unit_text since = view_offset(view, view->selection->since, resolution_ns);
	struct unit_text until = view_offset(view, view->selection->until, resolution_ns);
	if (!has_range && view->selection->since > view->model->info.start_time) {
		all[count++] = "--since";
		all[count++] = since.text;
	}
	if (!has_range && view->selection->until < view->model->info.end_time) {
		all[count++] = "--until";
		all[count++] = until.text;
	}
	page_next(view->page, all);
}

void view_next_why(struct view *view, uint32_t thread, int64_t start, int64_t end)
{
	int64_t step_ns = 1;
	while (step_ns < NS_PER_MS && step_ns * 100 < end - start)
		step_ns *= 10;
	VIEW_NEXT(view, "why", PHRASE("%d", view->model->threads.items[thread].tid), "--since",
		  view_offset(view, start, step_ns).text, "--until",
		  view_offset(view, end + step_ns, step_ns).text);
}

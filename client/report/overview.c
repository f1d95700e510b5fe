// The screen that `profctl report` shows without --view.
#include "client/analysis/parallelism.h"
#include "client/analysis/processes.h"
#include "client/analysis/rivals.h"
#include "client/analysis/timeline.h"
#include "client/report/view.h"
#include "client/store/scan.h"

#define GROUP_ROWS 3
#define FUNCTION_ROWS 3
#define WAIT_ROWS 3
#define FEWEST_BYTES_CHARTED 1000000
#define ROWS_WITH_RIVALS 50 // Each costs a walk over all pairs of threads.
#define ROWS_OF_SAMPLES_ALONE 8
#define MOST_PROCESSES_BY_THREAD 16

// One row of the table of waits: a site, or with `wait` NULL the time spent runnable.
struct holdup {
	uint64_t key;
	int64_t total_ns;
	uint32_t group;
	const struct wait_figures *wait;
	const struct time_figures *times;
};

struct overview {
	struct view *view;
	enum group_by by;
	struct thread_times times;
	struct waits waits;
	struct profile profile;
	struct rivals rivals;
	struct parallelism parallelism;
	struct traffic_timeline traffic;

	time_table groups;
	wait_table sites;
	KEYED(struct holdup) holdups;
	struct wait_timeline timeline;
};

static void overview_deinit(struct overview *overview)
{
	thread_times_deinit(&overview->times);
	waits_deinit(&overview->waits);
	profile_deinit(&overview->profile);
	rivals_deinit(&overview->rivals);
	parallelism_deinit(&overview->parallelism);
	traffic_timeline_deinit(&overview->traffic);
	time_table_deinit(&overview->groups);
	wait_table_deinit(&overview->sites);
	keyed_deinit(&overview->holdups);
	wait_timeline_deinit(&overview->timeline);
}

static size_t rows_for(const struct view *view, size_t usual)
{
	return view_limit(view,
			  model_has(view->model, HAS_SCHEDULING) ? usual : ROWS_OF_SAMPLES_ALONE);
}

static void cell_wall_time(struct overview *overview, const struct time_figures *row,
			   const tally *blocked)
{
	static const struct {
		const char *heading, *key;
	} columns[WAIT_CATEGORY_COUNT] = {
		[WAIT_FOR_IO] = { "BLOCKED: IO", "io_wait_ns" },
		[WAIT_FOR_LOCK] = { "LOCK", "lock_wait_ns" },
		[WAIT_FOR_OTHER] = { "OTHER", "other_wait_ns" },
		[WAIT_IDLE] = { "IDLE", "idle_wait_ns" },
	};
	struct page *page = overview->view->page;
	int64_t wall_ns = time_figures_wall(row);
	page_duration(page, "WALL", "wall_ns", wall_ns);
	page_share(page, "RUNNING", "run_ns", row->state_ns[STATE_RUNNING], wall_ns);
	page_share(page, "RUNNABLE", "runnable_ns", time_figures_runnable(row), wall_ns);
	page_duration(page, NULL, "blocked_ns", row->state_ns[STATE_BLOCKED]);
	for (uint32_t category = 0; category < WAIT_CATEGORY_COUNT; category++) {
		const struct tally_row *time =
			KEYED_FIND(blocked, key_pair((uint32_t)row->key, category));
		page_share(page, columns[category].heading, columns[category].key,
			   time ? time->total : 0, wall_ns);
	}
}

static void write_groups(struct overview *overview)
{
	struct view *view = overview->view;
	AUTO(keyed_deinit) tally blocked = { 0 };
	ARRAY_FOREACH(&overview->sites, site)
		tally_add(&blocked, key_pair(site->group, site->category), site->total_ns);

	// Threads that only waited for work come last, and are not worth a row.
	size_t limit = rows_for(view, GROUP_ROWS), count = overview->groups.count;
	for (; limit && count > 1; count--) {
		const struct time_figures *last = &overview->groups.items[count - 1];
		const struct tally_row *idle =
			KEYED_FIND(&blocked, key_pair((uint32_t)last->key, WAIT_IDLE));
		if (!idle || time_figures_wall(last) - idle->total > time_figures_wall(last) / 1000)
			break;
	}
	size_t shown = MIN(count, limit ?: SIZE_MAX);
	page_table(view->page, "groups", 0, 0);
	for (size_t i = 0; i < shown; i++) {
		const struct time_figures *row = &overview->groups.items[i];
		page_row(view->page);
		cell_group(view, group_heading(overview->by), overview->by, (uint32_t)row->key);
		if (model_has(view->model, HAS_SCHEDULING)) {
			cell_wall_time(overview, row, &blocked);
		} else {
			page_duration(view->page, "CPU", "run_ns", row->state_ns[STATE_RUNNING]);
			page_share(view->page, "SHARE", NULL, row->state_ns[STATE_RUNNING],
				   overview->profile.total_ns);
		}
	}
	page_end(view->page);
	if (shown < overview->groups.count)
		page_line(view->page, "(%s more%s; --limit 0 shows all)",
			  COUNT(overview->groups.count - shown),
			  shown == count ? ", idle throughout" : "");
	page_gap(view->page);
}

static void write_functions(struct overview *overview)
{
	struct view *view = overview->view;
	size_t limit = rows_for(view, FUNCTION_ROWS);
	view->page->omits_hidden = true;
	if (view->options->by == BY_STACK) {
		part_stacks(view, &overview->profile, limit);
	} else {
		AUTO(keyed_deinit) function_table functions = functions_of(&overview->profile);
		part_functions(view, &overview->profile, &functions, limit);
	}
	page_gap(view->page);
}

static void find_holdups(struct overview *overview)
{
	ARRAY_FOREACH(&overview->sites, site) {
		if (site->category != WAIT_IDLE)
			must(ARRAY_PUSH(&overview->holdups,
					(struct holdup){ overview->holdups.count, site->total_ns,
							 site->group, site }));
	}
	ARRAY_FOREACH(&overview->groups, times) {
		int64_t total_ns = time_figures_runnable(times);
		if (overview->view->selection->min_duration_ns)
			total_ns = times->lengths[STATE_WOKEN].total +
				   times->lengths[STATE_PREEMPTED].total;
		if (total_ns)
			must(ARRAY_PUSH(&overview->holdups,
					(struct holdup){ overview->holdups.count, total_ns,
							 (uint32_t)times->key, NULL, times }));
	}
	KEYED_SORT(&overview->holdups, total_ns);
}

static struct histogram holdup_lengths(const struct holdup *holdup)
{
	struct histogram lengths = { 0 };
	if (!holdup->wait)
		return time_figures_delays(holdup->times);
	must(histogram_merge(&lengths, &holdup->wait->lengths));
	return lengths;
}

static struct phrase name_holdup(const struct overview *overview, const struct holdup *holdup)
{
	const struct model *model = overview->view->model;
	if (!holdup->wait)
		return phrase_printf("runnable");
	const struct wait_object *object = &model->wait_objects.items[holdup->wait->wait_object];
	if (*object->syscall && (object->kind != PROFILERD_WAIT_FUTEX || !*object->name))
		return phrase_printf("%s", object->syscall);
	return phrase_wait(model, holdup->wait->wait_object);
}

static bool is_pool(const struct overview *overview, uint32_t group)
{
	return overview->by == BY_POOL && pool_members(overview->view->model, group).size > 1;
}

static struct phrase label_holdup(const struct overview *overview, const struct holdup *holdup)
{
	const struct model *model = overview->view->model;
	struct group_identity who = group_identify(model, overview->by, holdup->group);
	struct phrase label =
		who.pid ? phrase_printf("%d", who.tid ?: who.pid) : phrase_printf("%s", who.name);
	if (is_pool(overview, holdup->group))
		label = phrase_pool_glob(model, holdup->group);
	phrase_add(&label, " %s", name_holdup(overview, holdup).text);
	return label;
}

static void write_holdups(struct overview *overview)
{
	struct view *view = overview->view;
	struct page *page = view->page;
	size_t shown =
		page_table(page, "waits", overview->holdups.count, view_limit(view, WAIT_ROWS));
	for (const struct holdup *row = overview->holdups.items; shown--; row++) {
		AUTO(histogram_deinit) struct histogram lengths = holdup_lengths(row);
		page_row(page);
		page_text(page, "WAITS, idle left out", NULL, label_holdup(overview, row).text);
		cell_group(view, NULL, overview->by, row->group);
		page_duration(page, "TOTAL", "total_ns", row->total_ns);
		page_count(page, "COUNT", "count", lengths.count);
		cell_percentiles(view, &lengths, true);
		if (row->wait) {
			cell_wait_object(view, NULL, row->wait->wait_object);
			cell_wait_stack(view, row->wait->wait_object, row->wait->stack, 36);
			continue;
		}
		page_text(page, NULL, "kind", "runnable");
		if (!page->out || row - overview->holdups.items > ROWS_WITH_RIVALS) {
			page_text(page, "IN", NULL, "");
			continue;
		}
		AUTO(keyed_deinit)
		crowd_table ahead = rivals_of(&overview->rivals, overview->by, row->group);
		struct phrase rival = { "" };
		if (ahead.count)
			rival = phrase_printf("%s %s",
					      ahead.items[0].total > crowds_total(&ahead) / 2
						      ? "mostly"
						      : "partly",
					      phrase_rival(&view->pass, &ahead.items[0]).text);
		page_text(page, "IN", NULL, rival.text);
	}
	page_end(page);
	page_gap(page);
}

// What is slow is known only after the first pass.
static int scan_timeline(struct overview *overview, struct episode *episode_ret, struct error *err)
{
	struct view *view = overview->view;
	const struct holdup *worst = &overview->holdups.items[0];
	AUTO(histogram_deinit) struct histogram lengths = holdup_lengths(worst);
	overview->timeline = (struct wait_timeline){ overview->by, worst->group,
						     worst->wait ? worst->wait->site : 0,
						     slow_threshold(&lengths) };
	AUTO(pass_deinit) struct pass pass = pass_over(view->model, view->selection);
	wait_timeline_observe(&overview->timeline, &pass);
	int result = recording_scan(view->recording, &pass, err);
	*episode_ret = wait_timeline_episode(&overview->timeline);
	return result;
}

static double highest(const double values[CHART_COLUMNS])
{
	double high = 0;
	for (size_t i = 0; i < CHART_COLUMNS; i++)
		high = MAX(high, values[i]);
	return high;
}

static void write_chart(struct view *view, const char *label, const double values[CHART_COLUMNS],
			const char *height)
{
	int64_t start = view->model->info.start_time;
	json_t *numbers = json_array();
	for (size_t i = 0; i < CHART_COLUMNS; i++)
		numbers = json_push(numbers, json_real(values[i]));
	page_row(view->page);
	page_text(view->page, "WHEN", "label", phrase_cut(label, 28).text);
	page_json(view->page, "values", numbers);
	page_chart(view->page,
		   chart_axis(view->selection->since - start, view->selection->until - start).text,
		   chart_sparkline(values, highest(values)).text);
	page_text(view->page, "FULL HEIGHT", NULL, height);
}

static void write_traffic(struct overview *overview)
{
	struct view *view = overview->view;
	const struct device_traffic *flow = &overview->traffic.flows.items[0];
	AUTO(keyed_deinit) crowd_table submitters = crowds_of(&view->pass, &flow->actors, NULL);
	const struct crowd *most = &submitters.items[0];
	int32_t tid = pass_actor_thread(&view->pass, most->actor)->tid;
	write_chart(view,
		    PHRASE("%s %s", view->model->devices.items[key_high(flow->key)],
			   key_low(flow->key) ? "writes" : "reads"),
		    flow->bytes_per_second,
		    PHRASE("%s/s, %s by %s", BYTES((uint64_t)highest(flow->bytes_per_second)),
			   PERCENT(most->total, flow->bytes),
			   most->size == 1 && tid > 0 ? PHRASE("%d", tid)
						      : phrase_crowd(&view->pass, most).text));
}

static void write_charts(struct overview *overview)
{
	struct view *view = overview->view;
	page_table(view->page, "charts", 0, 0);
	if (overview->holdups.count)
		write_chart(view, label_holdup(overview, &overview->holdups.items[0]).text,
			    overview->timeline.slowest_ns,
			    PHRASE("%s, the slowest wait",
				   DURATION((int64_t)highest(overview->timeline.slowest_ns))));
	KEYED_SORT(&overview->traffic.flows, bytes);
	if (overview->traffic.flows.count &&
	    overview->traffic.flows.items[0].bytes >= FEWEST_BYTES_CHARTED) {
		write_traffic(overview);
	} else if (view_has_times(view)) {
		double cpus[CHART_COLUMNS];
		parallelism_chart(&overview->parallelism, cpus);
		write_chart(view, "CPUs used", cpus, PHRASE("%.2f CPUs", highest(cpus)));
	}
	page_end(view->page);
	page_gap(view->page);
}

static uint32_t thread_to_ask_about(const struct overview *overview, const struct holdup *holdup)
{
	const struct pass *pass = &overview->view->pass;
	if (holdup->wait)
		return pass->actors.items[holdup->wait->actor].thread;
	AUTO(grouping_deinit) struct grouping grouping = { pass, overview->by };
	uint32_t worst = 0;
	int64_t worst_ns = 0;
	ARRAY_FOREACH(&overview->times.active, actor) {
		int64_t runnable_ns = time_figures_runnable(&overview->times.actors.items[*actor]);
		if (runnable_ns > worst_ns &&
		    grouping_of_actor(&grouping, *actor) == holdup->group) {
			worst = *actor;
			worst_ns = runnable_ns;
		}
	}
	return pass->actors.items[worst].thread;
}

// What `why` takes for the thread, pool or command that a holdup belongs to.
static struct phrase subject_of(const struct overview *overview, const struct holdup *holdup)
{
	const struct model *model = overview->view->model;
	if (is_pool(overview, holdup->group))
		return phrase_pool_glob(model, holdup->group);
	const struct thread *thread = &model->threads.items[thread_to_ask_about(overview, holdup)];
	return overview->by == BY_COMMAND ? phrase_printf("%s", thread->name)
					  : phrase_printf("%d", thread->tid);
}

static void write_episode(struct overview *overview, const struct episode *episode)
{
	struct view *view = overview->view;
	const struct holdup *worst = &overview->holdups.items[0];
	const struct wait_timeline *timeline = &overview->timeline;
	int64_t step_ns = 1;
	while (step_ns * 200 < episode->end - episode->start)
		step_ns *= 10;
	struct unit_text since = view_offset(view, episode->start, step_ns);
	struct unit_text until = view_offset(view, episode->end + step_ns, step_ns);
	const struct thread *companion = &view->model->threads.items[episode->companion];

	page_object(view->page, "episode");
	cell_time(view, NULL, "start_time", episode->start);
	cell_time(view, NULL, "end_time", episode->end);
	page_duration(view->page, NULL, "slow_ns", timeline->slow_ns);
	page_count(view->page, NULL, "slow_waits", episode->slow_count);
	page_id(view->page, NULL, "companion_tid", companion->tid);
	page_end(view->page);
	page_line(view->page, "%s of the %s waits over %s fell between %s and %s%s.",
		  PERCENT(episode->slow_count, timeline->slow_count),
		  name_holdup(overview, worst).text, DURATION(timeline->slow_ns), since.text,
		  until.text,
		  episode->companion ? PHRASE(", while %d was alive", companion->tid) : "");
	VIEW_NEXT(view, "why", subject_of(overview, worst).text, "--since", since.text, "--until",
		  until.text, "--min", units_compact_duration(timeline->slow_ns).text);
}

static void write_advice(struct overview *overview, const struct episode *episode)
{
	struct view *view = overview->view;
	AUTO(time_figures_deinit) struct time_figures total = thread_times_total(&overview->times);
	part_uncertainty(view, &total);
	const struct holdup *worst = overview->holdups.count ? &overview->holdups.items[0] : NULL;
	int64_t run_ns = total.state_ns[STATE_RUNNING];
	bool matters = worst && worst->total_ns > run_ns / 20;
	if (matters && episode->slow_count)
		write_episode(overview, episode);
	else if (matters)
		VIEW_NEXT(view, "why", subject_of(overview, worst).text);
	else if (run_ns < pass_duration(&view->pass) / 2 && total.state_ns[STATE_BLOCKED] > run_ns)
		VIEW_NEXT(view, "report", "--view", "offcpu");
	else
		VIEW_NEXT(view, "report", "--view", overview->profile.samples ? "cpu" : "procs");
}

int overview_write(struct view *view, struct error *err)
{
	AUTO(overview_deinit) struct overview overview = { view };
	if (!model_has(view->model, HAS_SAMPLES | HAS_SCHEDULING))
		return model_has(view->model, HAS_IO) ? io_view_write(view, err)
						      : procs_view_write(view, err);
	thread_times_observe(&overview.times, &view->pass);
	waits_observe(&overview.waits, &view->pass);
	profile_observe(&overview.profile, &view->pass, PROFILE_CPU);
	rivals_observe(&overview.rivals, &view->pass);
	parallelism_observe(&overview.parallelism, &view->pass);
	traffic_timeline_observe(&overview.traffic, &view->pass);
	int result = view_scan(view, err);
	if (result < 0)
		return result;

	// The processes of a build are many and alike. Those of a machine are not.
	bool is_job = !view_is_of_system(view) &&
		      head_count_of(&view->pass).processes > MOST_PROCESSES_BY_THREAD;
	enum group_by usual = is_job ? BY_COMMAND : BY_THREAD;
	if (usual == BY_THREAD && view->page->out && view->options->limit == REPORT_DEFAULT)
		usual = BY_POOL;
	overview.by = view->options->by == BY_STACK ? usual : view_by(view, usual);
	overview.groups = thread_times_by(&overview.times, overview.by);
	overview.sites = waits_by_site(&overview.waits, overview.by);
	find_holdups(&overview);
	struct episode episode = { 0 };
	result = overview.holdups.count ? scan_timeline(&overview, &episode, err) : 0;
	if (result < 0)
		return result;

	if (!view->page->out)
		page_text(view->page, NULL, "by", group_by_names[overview.by]);
	write_groups(&overview);
	write_functions(&overview);
	write_holdups(&overview);
	write_charts(&overview);
	write_advice(&overview, &episode);
	return 0;
}

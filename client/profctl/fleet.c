// profctl fleet
#include "client/fleet/as_recording.h"
#include "client/fleet/schema.h"
#include "client/fleet/screens.h"
#include "client/profctl/export_output.h"
#include "client/profctl/fleet_options.h"
#include "client/profctl/screen.h"
#include "client/store/scratch.h"
#include "client/text/terminal.h"
#include "client/text/units.h"

// What the user typed to choose a part of the fleet.
struct choice {
	const char *since, *until;
	text_list labels, hosts;
};

static const char *const group_names[] = { "host", "command", "cgroup", "label", NULL };
static const char *const format_names[] = { "folded", "pprof", "callgrind", "html", NULL };

static struct clickhouse_options server_options;
static struct choice chosen, base;
static text_list command_globs;
static struct report_options options = REPORT_OPTIONS_DEFAULT;
static const char *cgroup, *output;
static int view, by = -1, format_index = -1;
static int64_t expire_ns;
static bool json, wants_dashboard;

static bool is_given(const struct choice *choice)
{
	return choice->since || choice->until || choice->labels.count || choice->hosts.count;
}

static struct word_list words_of(const text_list *list, const text_list *otherwise)
{
	list = list->count ? list : otherwise;
	return (struct word_list){ list->items, list->count };
}

// Times are read as for a recording that spans all that the database holds.
static int select_range(struct clickhouse *server, const struct choice *choice,
			struct fleet_selection *selection, struct error *err)
{
	selection->until_s = INT32_MAX;
	if (!choice->since && !choice->until)
		return 0;
	int64_t first_s, last_s;
	int result = fleet_query_range(server, &first_s, &last_s, err);
	AUTO(model_cleanup) struct model *model = result == 0 ? model_create() : NULL;
	if (!model)
		return result ?: error_no_memory(err);
	model_set_info(model, (struct capture_info){ .start_time = first_s * NS_PER_S,
						     .end_time = (last_s + 1) * NS_PER_S });
	model_add_clocks(model, (struct clock_reading){ 0 });
	struct selection range = { 0 };
	result = selection_set_range(&range, model, choice->since, choice->until, err);
	selection->since_s = ALIGN_UP(range.since, NS_PER_S) / NS_PER_S;
	selection->until_s = ALIGN_UP(range.until, NS_PER_S) / NS_PER_S;
	return result == -EINVAL ? WRONG_USAGE : result;
}

// What a base does not say, it takes from the other side.
static int load_part(struct fleet_part *part, struct clickhouse *server,
		     const struct choice *choice, struct error *err)
{
	part->server = server;
	part->selection = (struct fleet_selection){
		.labels = words_of(&choice->labels, &chosen.labels),
		.hosts = words_of(&choice->hosts, &chosen.hosts),
		.commands = words_of(&command_globs, &command_globs),
		.cgroup = cgroup,
	};
	return select_range(server, choice->since || choice->until ? choice : &chosen,
			    &part->selection, err)
		       ?: fleet_part_load_total(part, err);
}

static int expire(struct clickhouse *server, struct schema *schema, struct error *err)
{
	int64_t first_kept =
		(clock_read_ns(CLOCK_REALTIME) - expire_ns) / NS_PER_S / SECONDS_PER_DAY;
	int days = schema_expire(server, schema, first_kept, err);
	if (days < 0)
		return days;
	terminal_line(stdout, "Dropped %d day%s before %s UTC.", days, PLURAL(days),
		      day_text(MAX(first_kept, 0)).text);
	if (schema->changed_one_server)
		terminal_line(
			stdout,
			"The cluster has no ZooKeeper, so do the same on each of its other servers.");
	return 0;
}

static const struct export_format *chosen_format(void)
{
	const struct export_format *const *format = export_formats;
	while (strcmp((*format)->name, format_names[format_index]) != 0)
		format++;
	return *format;
}

static int show_recording(const char *path, const struct profile *profile, struct error *err)
{
	if (wants_dashboard)
		return web_command.run(&(struct invocation){ .arguments = { &path, 1 } }, err);
	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection all = { 0 };
	int result = recording_open(path, &recording, err);
	result = result ?: selection_set_range(&all, recording_model(recording), NULL, NULL, err);
	result = result ?: recording_load(recording, all.since, all.until, err);
	struct export_job job = { recording, &all, { profile->view } };
	return result ?: export_output(chosen_format(), &job, output, err);
}

static int show_stacks(struct fleet_part *part, struct error *err)
{
	const struct profile *profile = &part->stacks.analyses.profile;
	int result = fleet_part_load_stacks(part, view, err);
	if (result < 0)
		return result;
	if (!profile->total_ns)
		return error_set(err, -ENODATA, "the selection has no stacks for the %s view",
				 fleet_view_names[view]);
	fleet_part_warn(part);
	if (!wants_dashboard && chosen_format()->write_profile)
		return export_output(chosen_format(), &(struct export_job){ .profile = profile },
				     output, err);

	AUTO(scratch_deinit) struct scratch scratch = { 0 };
	result = scratch_init(&scratch, "fleet", err)
			 ?: fleet_profile_save(&part->stacks, scratch.path, err);
	return result ?: show_recording(scratch.path, profile, err);
}

static int check_usage(struct error *err)
{
	bool shows_stacks = format_index >= 0 || wants_dashboard;
	if (shows_stacks + is_given(&base) + (by >= 0) + !!expire_ns > 1 ||
	    (format_index >= 0 && wants_dashboard))
		return error_usage(
			err,
			"choose one of --by, --format, --web, --expire and the --base options");
	if ((shows_stacks && (view > FLEET_OFFCPU || json)) || (output && format_index < 0))
		return error_usage(
			err,
			"--format and --web go with the views cpu and offcpu, and -o with --format");
	if (is_given(&base) && view != FLEET_CPU)
		return error_usage(err, "a comparison goes with the view cpu");
	if (expire_ns && (is_given(&chosen) || command_globs.count || cgroup))
		return error_usage(
			err, "--expire drops whole days of every host, and takes no selection");
	return labels_check(&chosen.labels, err) ?: labels_check(&base.labels, err);
}

static void parts_deinit(struct fleet_part (*parts)[2])
{
	fleet_part_deinit(&(*parts)[OLD]);
	fleet_part_deinit(&(*parts)[NEW]);
}

static int run_fleet(const struct invocation *invocation, struct error *err)
{
	AUTO(clickhouse_deinit) struct clickhouse server = { 0 };
	struct schema schema;
	int result = check_usage(err) ?: server_connect(&server, &server_options, "--from", err)
			     ?: schema_read(&server, &schema, err);
	if (result < 0 || expire_ns)
		return result ?: expire(&server, &schema, err);

	AUTO(parts_deinit) struct fleet_part parts[2] = { 0 };
	result = load_part(&parts[NEW], &server, &chosen, err);
	if (result < 0 || format_index >= 0 || wants_dashboard)
		return result ?: show_stacks(&parts[NEW], err);
	AUTO(screen_deinit) struct screen screen = { 0 };
	screen_init(&screen, json);
	if (is_given(&base))
		result = load_part(&parts[OLD], &server, &base, err)
				 ?: fleet_diff_write(parts, &options, &screen.page, err);
	else
		result = fleet_report_write(&parts[NEW], view, by < 0 ? NULL : group_names[by],
					    &options, &screen.page, err);
	return result ?: screen_print(&screen, err);
}

const struct command fleet_command = {
	.name = "fleet",
	.summary = "show, compare or export what many hosts have pushed",
	.synopsis = "--from URL [OPTIONS]",
	.description =
		"Shows the top functions, hosts and commands of all that the database holds, or of a selection.\n"
		"With a --base option it compares that selection (old) with the other (new).\n",
	.examples =
		"profctl fleet --from http://db:8123 --since -1h\n"
		"profctl fleet --from http://db:8123 --view sched --by host\n"
		"profctl fleet --from http://db:8123 --label release=1.5 --base-label release=1.4\n"
		"profctl fleet --from http://db:8123 --command 'nginx*' --web\n",
	.options =
		(const struct command_option[]){
			{ "from", 0, OPTION_TEXT, &server_options.url, "URL",
			  "ClickHouse's HTTP port" },
			SERVER_OPTIONS(server_options),
			{ "since", 0, OPTION_TEXT, &chosen.since, "T",
			  "-1h from the newest interval, 03:12, or RFC 3339" },
			{ "until", 0, OPTION_TEXT, &chosen.until, "T", "the same" },
			{ "host", 0, OPTION_TEXTS, &chosen.hosts, "GLOB",
			  "only these hosts; can be repeated" },
			{ "label", 0, OPTION_TEXTS, &chosen.labels, "KEY=VALUE",
			  "only rows with this label; can be repeated" },
			{ "command", 0, OPTION_TEXTS, &command_globs, "GLOB",
			  "only these commands; can be repeated" },
			{ "cgroup", 0, OPTION_TEXT, &cgroup, "PATH",
			  "only this cgroup and those below it" },
			{ "base-since", 0, OPTION_TEXT, &base.since, "T",
			  "compare with this range" },
			{ "base-until", 0, OPTION_TEXT, &base.until, "T", "the same" },
			{ "base-host", 0, OPTION_TEXTS, &base.hosts, "GLOB",
			  "compare with these hosts" },
			{ "base-label", 0, OPTION_TEXTS, &base.labels, "KEY=VALUE",
			  "compare with this label" },
			{ "absolute", 0, OPTION_FLAG, &options.absolute, NULL,
			  "compare totals, not time per host and second" },
			{ "view", 0, OPTION_CHOICE, &view, "VIEW",
			  "cpu (the default), offcpu, sched or io", fleet_view_names },
			{ "by", 0, OPTION_CHOICE, &by, "KEY",
			  "one table, by host, command, cgroup or label", group_names },
			{ "sort", 0, OPTION_CHOICE, &options.order, "TIME",
			  "functions by self (the default) or total time", report_order_names },
			{ "limit", 0, OPTION_COUNT, &options.limit, "N",
			  "rows in each table; 0 for all" },
			{ "json", 0, OPTION_FLAG, &json, NULL, "print one JSON object" },
			{ "format", 0, OPTION_CHOICE, &format_index, "FORMAT",
			  "export as folded, pprof, callgrind or html", format_names },
			{ "output", 'o', OPTION_TEXT, &output, "FILE",
			  "where to export; the default is stdout" },
			{ "web", 0, OPTION_FLAG, &wants_dashboard, NULL,
			  "serve the flame graph, as profctl web does" },
			{ "expire", 0, OPTION_DURATION, &expire_ns, "AGE",
			  "drop the days that ended longer ago than this, such as 30d" },
			{ 0 },
		},
	.run = run_fleet,
};

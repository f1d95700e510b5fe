#include "client/fleet/screens.h"

#include <math.h>

#include "client/report/view.h"
#include "client/text/terminal.h"

#define OVERVIEW_ROWS 5
#define USUAL_ROWS 16

const char *const fleet_view_names[] = { "cpu", "offcpu", "sched", "io", NULL };

void fleet_part_deinit(struct fleet_part *part)
{
	fleet_groups_deinit(&part->total);
	fleet_profile_deinit(&part->stacks);
}

int fleet_part_load_total(struct fleet_part *part, struct error *err)
{
	int result = fleet_query_groups(part->server, &part->selection, NULL, "cpu_ns",
					&part->total, err);
	if (result == 0 && !part->total.count)
		return error_set(
			err, -ENODATA,
			"no interval matches that time, host and label\n"
			"  profctl fleet --from URL --by host, and --by label, list what there is");
	return result;
}

int fleet_part_load_stacks(struct fleet_part *part, enum fleet_view view, struct error *err)
{
	return fleet_query_profile(part->server, &part->selection, part->total.items,
				   view == FLEET_OFFCPU ? PROFILE_OFFCPU : PROFILE_CPU,
				   &part->stacks, err);
}

static struct phrase name_losses(const struct fleet_group *total)
{
	if (!total->lost_events && !total->dropped_batches)
		return phrase_printf("nothing lost");
	return phrase_printf("%s events and %s batches LOST", COUNT(total->lost_events),
			     COUNT(total->dropped_batches));
}

void fleet_part_warn(const struct fleet_part *part)
{
	const struct fleet_group *total = part->total.items;
	if (total->lost_events || total->dropped_batches)
		terminal_line(stderr, "profctl: the profile is incomplete: %s",
			      name_losses(total).text);
	if (part->stacks.divisor > 1)
		terminal_line(stderr, "profctl: the times of stacks are divided by %s, to fit",
			      COUNT(part->stacks.divisor));
	if (part->stacks.is_cut)
		terminal_line(
			stderr,
			"profctl: the lightest stacks are lumped together; select less to see them");
}

static void cell_sum(struct page *page, const char *heading, const char *key, double ns)
{
	if (fabs(ns) < 0x1p62) {
		page_duration(page, heading, key, llround(ns));
		return;
	}
	page_text(page, heading, NULL, PHRASE("%.3g s", ns / NS_PER_S));
	page_real(page, NULL, key, ns);
}

static void cell_latency(struct page *page, const char *heading, const char *key, uint64_t ns)
{
	if (ns)
		page_duration(page, heading, key, (int64_t)ns);
	else
		page_unknown(page, heading, key);
}

#define SHOWN_IF(condition, heading) ((condition) ? (heading) : NULL)

static void cell_sums(struct page *page, const struct fleet_group *group, enum fleet_view view,
		      bool on_screen)
{
	cell_sum(page, SHOWN_IF(on_screen && view != FLEET_IO, "CPU"), "cpu_ns", group->cpu_ns);
	cell_sum(page, SHOWN_IF(view == FLEET_OFFCPU, "BLOCKED"), "blocked_ns", group->blocked_ns);
	cell_sum(page, SHOWN_IF(on_screen && view != FLEET_IO, "RUNNABLE"), "runnable_ns",
		 group->runnable_ns);
	page_bytes(page, SHOWN_IF(view == FLEET_IO, "BYTES"), "io_bytes", group->io_bytes);
	page_count(page, NULL, "samples", group->samples);
}

static void cell_latencies(struct page *page, const struct fleet_group *group, enum fleet_view view)
{
	cell_latency(page, SHOWN_IF(view != FLEET_IO, "RUNQ P99"), "runq_p99_ns",
		     group->runq_p99_ns);
	cell_latency(page, SHOWN_IF(view == FLEET_SCHED, "RUNQ MAX"), "runq_max_ns",
		     group->runq_max_ns);
	page_count(page, SHOWN_IF(view == FLEET_IO, "REQUESTS"), "io_requests", group->io_requests);
	cell_latency(page, SHOWN_IF(view != FLEET_SCHED, "IO P99"), "io_p99_ns", group->io_p99_ns);
	cell_latency(page, SHOWN_IF(view == FLEET_IO, "IO MAX"), "io_max_ns", group->io_max_ns);
}

static void cell_host_figures(struct page *page, const struct fleet_group *group, bool on_screen)
{
	cell_sum(page, SHOWN_IF(on_screen, "RECORDED"), "covered_ns", group->covered_ns);
	page_count(page, SHOWN_IF(on_screen, "LOST"), "lost_events", group->lost_events);
	page_count(page, NULL, "dropped_batches", group->dropped_batches);
}

static void write_heading(const struct fleet_part *part, const char *title, const char *key,
			  struct page *page)
{
	const struct fleet_group *total = part->total.items;
	struct unit_text first = units_rfc3339((int64_t)(uint32_t)total->first_s * NS_PER_S);
	struct unit_text last = units_rfc3339((int64_t)(uint32_t)total->last_s * NS_PER_S);
	page_line(page, "%s: %s host%s, %.16s to %.16s, %s", title, COUNT(total->hosts),
		  PLURAL(total->hosts), first.text, last.text, name_losses(total).text);
	page_object(page, key);
	page_count(page, NULL, "hosts", total->hosts);
	page_text(page, NULL, "first_interval", first.text);
	page_text(page, NULL, "last_interval", last.text);
	cell_sums(page, total, FLEET_CPU, false);
	cell_host_figures(page, total, false);
	page_end(page);
}

static int write_groups(const struct fleet_part *part, enum fleet_view view, const char *by,
			size_t limit, struct page *page, struct error *err)
{
	static const char *const orders[] = { "cpu_ns", "blocked_ns", "runq_p99_ns", "io_p99_ns" };
	bool by_host = strcmp(by, "host") == 0;
	AUTO(fleet_groups_deinit) fleet_groups groups = { 0 };
	int result = fleet_query_groups(part->server, &part->selection,
					strcmp(by, "label") == 0 ? "arrayJoin(labels)" : by,
					orders[view], &groups, err);
	if (result < 0)
		return result;
	struct phrase heading = phrase_printf("%s", by);
	for (char *letter = heading.text; *letter; letter++)
		*letter += 'A' - 'a';
	page_gap(page);
	size_t shown = page_table(page, PHRASE("%ss", by), groups.count, limit);
	for (const struct fleet_group *group = groups.items; shown--; group++) {
		page_row(page);
		page_text(page, heading.text, by, group->name);
		cell_sums(page, group, view, true);
		cell_latencies(page, group, view);
		if (by_host)
			cell_host_figures(page, group, true);
		else
			page_count(page, "HOSTS", "hosts", group->hosts);
	}
	page_end(page);
	return 0;
}

static struct view view_of_part(struct fleet_part *part, const struct report_options *options,
				struct page *page)
{
	return (struct view){ .model = part->stacks.model,
			      .selection = &part->stacks.selection,
			      .options = options,
			      .page = page };
}

int fleet_report_write(struct fleet_part *part, enum fleet_view kind, const char *by,
		       const struct report_options *options, struct page *page, struct error *err)
{
	bool has_functions = !by && kind <= FLEET_OFFCPU;
	int result = has_functions ? fleet_part_load_stacks(part, kind, err) : 0;
	if (result < 0)
		return result;
	struct view view = view_of_part(part, options, page);
	write_heading(part, part->server->url, "total", page);
	if (by)
		return write_groups(part, kind, by, view_limit(&view, USUAL_ROWS), page, err);

	const struct profile *profile = &part->stacks.analyses.profile;
	size_t limit = view_limit(&view, OVERVIEW_ROWS);
	page_gap(page);
	if (has_functions && profile->total_ns) {
		AUTO(keyed_deinit) function_table functions = functions_of(profile);
		if (options->order == ORDER_TOTAL)
			KEYED_SORT(&functions, total_ns);
		part_functions(&view, profile, &functions, limit);
		fleet_part_warn(part);
	} else if (has_functions) {
		page_line(page, "No stacks: the hosts did not record %s.",
			  kind == FLEET_CPU ? "samples" : "offcpu");
	}
	return write_groups(part, kind, "host", limit, page, err)
		       ?: write_groups(part, kind, "command", limit, page, err);
}

int fleet_diff_write(struct fleet_part parts[2], const struct report_options *options,
		     struct page *page, struct error *err)
{
	static const char *const names[] = { "old", "new" };
	struct comparison comparison = { .absolute = options->absolute,
					 .with_callees = options->order == ORDER_TOTAL };
	struct view views[2];
	for (int side = OLD; side <= NEW; side++) {
		int result = fleet_part_load_stacks(&parts[side], FLEET_CPU, err);
		if (result < 0)
			return result;
		write_heading(&parts[side], names[side], names[side], page);
		fleet_part_warn(&parts[side]);
		comparison.sides[side] = &parts[side].stacks.analyses;
		views[side] = view_of_part(&parts[side], options, page);
	}
	page_flag(page, "absolute", options->absolute);
	page_gap(page);
	part_function_changes(views, &comparison);
	if (!options->absolute)
		page_line(page, "Times are per host and second. --absolute compares totals.");
	return 0;
}

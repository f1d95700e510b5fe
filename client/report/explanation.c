#include "client/report/explanation.h"

#include "client/text/terminal.h"

#define CULPRITS_SHOWN 3
#define DOINGS_SHOWN 3
#define FRAMES_SHOWN 4
#define SUBMITTERS_SHOWN 2

static void write_frames(struct view *view, uint32_t stack)
{
	const struct model *model = view->model;
	AUTO(array_cleanup) frame_list frames = { 0 };
	call_path_own(model, stack, &frames);
	size_t named = 0;
	ARRAY_FOREACH(&frames, frame) {
		if (model->functions.items[frame->function].named)
			frames.items[named++] = *frame;
	}
	frames.count = named ?: frames.count;
	for (size_t i = MAX(frames.count, FRAMES_SHOWN) - FRAMES_SHOWN; i < frames.count; i++) {
		const struct frame *frame = &frames.items[i];
		struct phrase name = phrase_printf(
			"%s%s", i ? "> " : "",
			phrase_cut(phrase_function(model, frame->function).text, 56).text);
		bool has_line = frame->line && i + 1 < frames.count;
		page_line(view->page, "               %-23s %s", name.text,
			  has_line ? PHRASE("%s:%u",
					    path_short_name(model->sources.items[frame->source]),
					    frame->line)
				   : "");
	}
}

static struct phrase describe_doing(const struct view *view, const struct culprit *culprit,
				    const struct doing *doing)
{
	if (doing->state == STATE_BLOCKED)
		return phrase_waiting(view->model, doing->wait_object);
	if (doing->state == STATE_WOKEN)
		return phrase_printf("runnable");
	if (doing->state == STATE_ABSENT)
		return phrase_printf("in an unknown state");
	if (!culprit->functions.count)
		return phrase_printf("running");

	int64_t samples = 0;
	ARRAY_FOREACH(&culprit->functions, row)
		samples += row->total;
	const struct tally_row *hottest = &culprit->functions.items[0];
	struct phrase name = phrase_function(view->model, (uint32_t)hottest->key);
	if (hottest->total < samples / 5)
		return phrase_printf("running");
	if (hottest->total == samples)
		return phrase_printf("running in %s", name.text);
	return phrase_printf("running, %s of it in %s", PERCENT(hottest->total, samples),
			     name.text);
}

static void write_doings(struct view *view, const struct culprit *culprit)
{
	page_line(view->page, "      During those waits %s:",
		  culprit->crowd.size == 1 ? "it was" : "they were");
	for (size_t i = 0; i < MIN(culprit->doings.count, DOINGS_SHOWN); i++) {
		const struct doing *doing = &culprit->doings.items[i];
		if (doing->total_ns < culprit->crowd.total / 100)
			break;
		struct phrase line = describe_doing(view, culprit, doing);
		if (doing->count > 1)
			phrase_add(&line, ", %s times, %s each", COUNT(doing->count),
				   DURATION(doing->count_ns / (int64_t)doing->count));
		bool in_full = !i && doing->stack;
		if (doing->stack)
			phrase_add(&line, ", in %s",
				   in_full ? ""
					   : phrase_call_path(view->model, doing->stack, 36).text);
		page_line(view->page, "       %4s  %s",
			  PERCENT(doing->total_ns, culprit->crowd.total), line.text);
		if (in_full)
			write_frames(view, doing->stack);
	}
}

static void write_links(struct view *view, const struct culprit *culprit)
{
	uint64_t direct = culprit->direct_waits, indirect = culprit->indirect_waits;
	if (culprit->crowd.size > 1 && direct)
		return;

	if (!direct)
		page_line(view->page, "      by way of %s, which waited in turn.",
			  pass_actor_name(&view->pass, culprit->through));
	else if (indirect)
		page_line(
			view->page,
			"      it ended %s wait%s itself, and held up %s more through threads that it woke.",
			COUNT(direct), PLURAL(direct), COUNT(indirect));
	else
		page_line(view->page, "      it ended %s wait%s itself.", COUNT(direct),
			  PLURAL(direct));
}

static void write_culprit(struct view *view, const struct wait_figures *wait,
			  const struct culprit *culprit, bool in_full)
{
	struct phrase line = phrase_printf(
		"%4s (%s) leads back to %s", PERCENT(culprit->crowd.total, wait->total_ns),
		DURATION(culprit->crowd.total), phrase_crowd(&view->pass, &culprit->crowd).text);
	if (!culprit->doings.count) {
		page_line(view->page, " %s. To follow them, record with -a.", line.text);
	} else if (!in_full) {
		const struct doing *most = &culprit->doings.items[0];
		page_line(view->page, " %s, %s%s.", line.text,
			  most->total_ns < culprit->crowd.total / 10 * 9 ? "mostly " : "",
			  describe_doing(view, culprit, most).text);
	} else {
		bool holds = wait->category == WAIT_FOR_LOCK && culprit->direct_waits;
		page_line(view->page, " %s%s (inferred from wake-ups):", line.text,
			  !holds		     ? ""
			  : culprit->crowd.size == 1 ? ", the likely holder"
						     : ", the likely holders");
		write_links(view, culprit);
		write_doings(view, culprit);
	}
}

static void write_culprit_json(struct view *view, const struct culprit *culprit)
{
	struct page *page = view->page;
	page_row(page);
	cell_crowd(view, &culprit->crowd);
	page_duration(page, NULL, "total_ns", culprit->crowd.total);
	page_count(page, NULL, "direct_waits", culprit->direct_waits);
	page_count(page, NULL, "indirect_waits", culprit->indirect_waits);
	page_table(page, "doing", 0, 0);
	ARRAY_FOREACH(&culprit->doings, doing) {
		page_row(page);
		page_text(page, NULL, "state", state_name(doing->state));
		page_text(page, NULL, "description", describe_doing(view, culprit, doing).text);
		page_duration(page, NULL, "total_ns", doing->total_ns);
		if (doing->state == STATE_BLOCKED) {
			cell_wait_object(view, NULL, doing->wait_object);
			cell_stack(view, doing->stack);
		}
	}
	page_end(page);
}

static void write_culprits(struct view *view, const struct wait_figures *wait,
			   const culprit_list *culprits)
{
	int64_t rest_ns = 0;
	page_table(view->page, "causes", 0, 0);
	for (size_t i = 0; i < culprits->count; i++) {
		const struct culprit *culprit = &culprits->items[i];
		if (!view->page->out)
			write_culprit_json(view, culprit);
		else if (i < CULPRITS_SHOWN && culprit->crowd.total >= wait->total_ns / 100)
			write_culprit(view, wait, culprit,
				      !i && culprit->crowd.total > wait->total_ns / 5);
		else
			rest_ns += culprit->crowd.total;
	}
	page_end(view->page);
	if (rest_ns >= wait->total_ns / 100)
		page_line(view->page, " %4s (%s) leads back to other threads.",
			  PERCENT(rest_ns, wait->total_ns), DURATION(rest_ns));
}

static void write_remainder(struct view *view, const struct wait_figures *wait, const char *key,
			    int64_t part_ns, const char *words)
{
	page_duration(view->page, NULL, key, part_ns);
	if (part_ns && part_ns >= wait->total_ns / 100)
		page_line(view->page, " %4s (%s) %s.", PERCENT(part_ns, wait->total_ns),
			  DURATION(part_ns), words);
}

static void write_traffic(struct view *view, const struct site_causes *site)
{
	AUTO(keyed_deinit) tally devices = { 0 };
	AUTO(keyed_deinit) tally actors = { 0 };
	ARRAY_FOREACH(&site->traffic, row)
		tally_add(&devices, key_high(row->key), row->total);
	KEYED_SORT(&devices, total);
	if (!devices.count || !devices.items[0].total)
		return;
	const struct tally_row *device = &devices.items[0];
	ARRAY_FOREACH(&site->traffic, row) {
		if (key_high(row->key) == device->key)
			tally_add(&actors, key_low(row->key), row->total);
	}

	AUTO(keyed_deinit) crowd_table submitters = crowds_of(&view->pass, &actors, NULL);
	struct phrase shares = { "" };
	page_text(view->page, NULL, "device", view->model->devices.items[device->key]);
	page_table(view->page, "device_traffic", 0, 0);
	ARRAY_FOREACH(&submitters, crowd) {
		page_row(view->page);
		cell_crowd(view, crowd);
		page_bytes(view->page, NULL, "bytes", (uint64_t)crowd->total);
		if (crowd < submitters.items + SUBMITTERS_SHOWN)
			phrase_add(&shares, "%s%s for %s", *shares.text ? ", " : "",
				   PERCENT(crowd->total, device->total),
				   phrase_crowd(&view->pass, crowd).text);
	}
	page_end(view->page);
	page_line(view->page, "  During those waits %s moved %s: %s.",
		  view->model->devices.items[device->key], BYTES((uint64_t)device->total),
		  shares.text);
}

void explanation_write(struct view *view, struct causes *causes, const struct wait_figures *wait)
{
	const struct site_causes *site = causes_at(causes, wait->site);
	if (!site)
		return;
	struct phrase object = phrase_site(view->model, wait, 40);
	if (wait->stack)
		page_line(
			view->page, "%s, waited for in %s", object.text,
			phrase_call_path(view->model, wait->stack, 84 - terminal_width(object.text))
				.text);
	else
		page_line(view->page, "%s", object.text);

	AUTO(culprit_list_deinit) culprit_list culprits = causes_culprits(causes, site);
	write_culprits(view, wait, &culprits);
	write_remainder(view, wait, "interrupt_ns", site->interrupt_ns,
			wait->category == WAIT_FOR_IO
				? "ended when a device finished its IO"
				: "ended with an interrupt: a timer, the network or a device");
	write_remainder(view, wait, "unfinished_ns", site->open_ns,
			view->pass.end_time < view->model->info.end_time
				? "went on long past --until: move that to see who ends it"
				: "had not ended when the recording did");
	write_remainder(view, wait, "unknown_ns", site->unknown_ns,
			"cannot be traced: the waker is unknown, or events were lost");
	write_remainder(view, wait, "skipped_ns", site->skipped_ns,
			"was not traced, to save time: select fewer threads or less time");
	write_traffic(view, site);
}

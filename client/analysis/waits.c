#include "client/analysis/waits.h"

#include <string.h>

#define SITE_FRAMES 12
#define FUTEX_FRAMES 8 // the innermost, which say what kind of wait it is

static struct wait_figures *part_for(struct waits *waits, const struct interval *interval)
{
	uint32_t *latest = ARRAY_AT(&waits->latest_parts, interval->actor);
	struct wait_figures *part = *latest ? &waits->parts.items[*latest - 1] : NULL;
	if (part && part->wait_object == interval->wait_object && part->stack == interval->stack)
		return part;

	uint64_t place = id_mix(0, key_pair(interval->wait_object, interval->stack));
	part = KEYED_AT(&waits->parts, id_mix(place, interval->actor));
	part->actor = interval->actor;
	part->wait_object = interval->wait_object;
	part->stack = interval->stack;
	part->longest_thread = interval->thread;
	*latest = (uint32_t)(part - waits->parts.items) + 1;
	return part;
}

static void take_interval(struct observer *observer, const struct interval *interval)
{
	if (interval->brief)
		return;
	struct wait_figures *part =
		part_for(CONTAINER_OF(observer, struct waits, observer), interval);
	int64_t length = interval->end - interval->start;
	part->total_ns += length;
	part->inferred_ns += interval->stack_inferred ? length : 0;
	part->open_ns += interval->open ? length : 0;
	if (interval_is_measured(interval))
		must(histogram_add(&part->lengths, interval->end - interval->since,
				   interval->since));
}

static void take_sum(struct observer *observer, const struct interval *like,
		     const struct packed_histogram *lengths)
{
	if (like->brief)
		return;
	struct wait_figures *part = part_for(CONTAINER_OF(observer, struct waits, observer), like);
	part->total_ns += lengths->total;
	part->inferred_ns += like->stack_inferred ? lengths->total : 0;
	if (interval_is_measured(like))
		must(histogram_merge_packed(&part->lengths, lengths));
}

void waits_observe(struct waits *waits, struct pass *pass)
{
	waits->observer = (struct observer){ .states = STATE_BIT(STATE_BLOCKED),
					     .interval_ended = take_interval,
					     .intervals_summed = take_sum };
	pass_add(pass, &waits->observer);
}

void wait_table_deinit(wait_table *table)
{
	ARRAY_FOREACH(table, row)
		histogram_deinit(&row->lengths);
	keyed_deinit(table);
}

void waits_deinit(struct waits *waits)
{
	wait_table_deinit(&waits->parts);
	free(waits->latest_parts.items);
}

void wait_sites_deinit(struct wait_sites *sites)
{
	id_map_deinit(&sites->known);
	free(sites->frames.items);
}

static bool contains_any(const char *text, const char *const *words)
{
	while (*words && !strstr(text, *words))
		words++;
	return *words != NULL;
}

// Objects that read alike are one: the same global lock in each process of a server.
static uint64_t object_key(const struct model *model, uint32_t wait_object)
{
	const struct wait_object *object = &model->wait_objects.items[wait_object];
	uint64_t key = id_mix(id_mix(0, object->kind), (uintptr_t)object->syscall);
	return id_mix(key, *object->name ? (uintptr_t)object->name : object->address);
}

// Whether it looks like a mere step on the way to the kernel, which many callers share.
static bool is_wrapper(const struct function *function)
{
	static const char *const words[] = { "lock",   "Lock",	   "utex",    "wait",
					     "Wait",   "leep",	   "park",    "std::",
					     "core::", "runtime.", "syscall", NULL };
	return !function->named || contains_any(function->name, words);
}

uint64_t wait_site(struct wait_sites *sites, uint32_t wait_object, uint32_t stack)
{
	uint64_t site = id_map_get_number(&sites->known, key_pair(wait_object, stack));
	if (site)
		return site;
	const struct model *model = sites->model;
	const struct wait_object *object = &model->wait_objects.items[wait_object];
	call_path_own(model, stack, &sites->frames);
	size_t count = sites->frames.count;
	site = id_mix_text(object->kind, object->syscall);
	// Waiters take turns at the words of one condition variable, so an offset does not count.
	if (object->kind == PROFILERD_WAIT_FUTEX)
		site = id_mix_prefix(site, object->name, strcspn(object->name, "+"));
	else if (!count && *object->name == '/')
		site = id_mix_text(site, object->name);
	for (size_t depth = 1; depth <= MIN(count, SITE_FRAMES); depth++) {
		const struct function *function =
			&model->functions.items[sites->frames.items[count - depth].function];
		site = id_mix_text(site, function->name);
		if (depth > 1 && !is_wrapper(function))
			break;
	}
	site |= 1;
	must(id_map_set_number(&sites->known, key_pair(wait_object, stack), site));
	return site;
}

// A futex serves locks and condition variables alike. Only the stack tells them apart.
static enum wait_category categorise_futex(const struct model *model, uint32_t stack)
{
	static const char *const for_work[] = { "cond_wait",
						"cond_timedwait",
						"cond_clockwait",
						"pthread_join",
						"clockjoin",
						"Condvar",
						"::park",
						"runtime.notesleep",
						"runtime.notetsleep",
						NULL };
	// Locks that are built on those.
	static const char *const for_lock[] = { "ObjectMonitor::enter", "parking_lot::raw_", NULL };
	AUTO(array_cleanup) frame_list frames = { 0 };
	call_path_user(model, stack, &frames);
	enum wait_category category = frames.count ? WAIT_FOR_LOCK : WAIT_FOR_OTHER;
	for (size_t i = MAX(frames.count, FUTEX_FRAMES) - FUTEX_FRAMES; i < frames.count; i++) {
		const char *name = frame_name(model, &frames.items[i]);
		if (contains_any(name, for_lock))
			return WAIT_FOR_LOCK;
		if (contains_any(name, for_work))
			category = WAIT_IDLE;
	}
	return category;
}

static enum wait_category categorise(const struct model *model, const struct wait_figures *row)
{
	static const char *const idle_calls[] = { "wait4",	"waitid",
						  "accept",	"pause",
						  "sigsuspend", "sigtimedwait",
						  "mach_msg",	PROFILERD_UNSEEN_CALL,
						  NULL };
	const struct wait_object *object = &model->wait_objects.items[row->wait_object];
	switch (object->kind) {
	case PROFILERD_WAIT_IO:
		return WAIT_FOR_IO;
	case PROFILERD_WAIT_FUTEX:
		if (strstr(object->name, "_PyRuntime")) // the interpreter's lock
			return WAIT_FOR_LOCK;
		if (strcmp(object->syscall, "psynch_cvwait") == 0) // macOS's condition variables
			return WAIT_IDLE;
		return categorise_futex(model, row->stack);
	case PROFILERD_WAIT_SLEEP:
	case PROFILERD_WAIT_POLL:
		return WAIT_IDLE;
	default:
		if (model->threads.items[row->longest_thread].flags & PROFILERD_TASK_KERNEL)
			return WAIT_IDLE;
		return contains_any(object->syscall, idle_calls) ? WAIT_IDLE : WAIT_FOR_OTHER;
	}
}

static void add_part(struct wait_figures *sum, const struct wait_figures *part)
{
	if (part->total_ns > sum->largest_part_ns) {
		sum->largest_part_ns = part->total_ns;
		sum->wait_object = part->wait_object;
		sum->stack = part->stack;
		sum->actor = part->actor;
	}
	if (part->lengths.max >= sum->lengths.max)
		sum->longest_thread = part->longest_thread;
	sum->total_ns += part->total_ns;
	sum->inferred_ns += part->inferred_ns;
	sum->open_ns += part->open_ns;
	must(histogram_merge(&sum->lengths, &part->lengths));
}

static void finish_table(const struct model *model, wait_table *table)
{
	ARRAY_FOREACH(table, row)
		row->category = categorise(model, row);
	KEYED_SORT(table, total_ns);
}

wait_table waits_by_site(const struct waits *waits, enum group_by by)
{
	const struct pass *pass = waits->observer.pass;
	AUTO(grouping_deinit) struct grouping grouping = { pass, by };
	AUTO(wait_sites_deinit) struct wait_sites sites = { pass->model };
	AUTO(keyed_deinit) tally objects = { 0 };
	wait_table table = { 0 };
	ARRAY_FOREACH(&waits->parts, part) {
		if (!part->total_ns)
			continue;
		uint32_t group = grouping_of_actor(&grouping, part->actor);
		uint64_t site = wait_site(&sites, part->wait_object, part->stack);
		struct wait_figures *sum = KEYED_AT(&table, id_mix(site, group));
		sum->group = group;
		sum->site = site;
		sum->objects +=
			!KEYED_AT(&objects,
				  id_mix(sum->key, object_key(pass->model, part->wait_object)))
				 ->count++;
		add_part(sum, part);
	}
	finish_table(pass->model, &table);
	return table;
}

wait_table waits_by_object(const struct waits *waits)
{
	const struct model *model = waits->observer.pass->model;
	wait_table table = { 0 };
	ARRAY_FOREACH(&waits->parts, part) {
		if (part->total_ns)
			add_part(KEYED_AT(&table, object_key(model, part->wait_object)), part);
	}
	finish_table(model, &table);
	return table;
}

bool wait_is_background(const struct pass *pass, const struct wait_figures *site)
{
	const struct thread *thread = pass_actor_thread(pass, site->actor);
	return site->category == WAIT_IDLE &&
	       site->largest_part_ns > pass_duration(pass) / 100 * 98 &&
	       !(thread_is_main(thread) && thread->pid == pass->model->info.main_pid);
}

const char *wait_kind_name(enum profilerd_wait_kind kind)
{
	static const char *const names[] = {
		[PROFILERD_WAIT_OTHER] = "other", [PROFILERD_WAIT_IO] = "io",
		[PROFILERD_WAIT_FUTEX] = "futex", [PROFILERD_WAIT_SLEEP] = "sleep",
		[PROFILERD_WAIT_POLL] = "poll",
	};
	return names[kind < ARRAY_SIZE(names) ? kind : PROFILERD_WAIT_OTHER];
}

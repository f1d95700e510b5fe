#include "client/analysis/functions.h"

#include <string.h>

#include "client/analysis/call_path.h"

static void expand(const struct profile *profile, uint32_t stack, frame_list *frames)
{
	if (profile->view == PROFILE_CPU)
		must(stack_expand(profile->observer.pass->model, stack, frames));
	else
		call_path_own(profile->observer.pass->model, stack, frames);
	if (!frames->count)
		must(ARRAY_PUSH(frames, (struct frame){ 0 }));
}

struct caller_pair {
	uint64_t key;
	int64_t time_ns;
};

struct function_counter {
	const struct model *model;
	ARRAY(struct function_figures) figures; // by function
	ARRAY(const struct profile_entry *) counted_for; // by function
	KEYED(struct caller_pair) pairs;
};

// Takes the innermost function worth naming from the first `*left` frames; 0 if there is none.
static uint32_t next_named_caller(const struct model *model, const frame_list *frames, size_t *left)
{
	while (*left) {
		uint32_t function = frames->items[--*left].function;
		const struct function *row = &model->functions.items[function];
		if (row->named && !function_is_standard(row))
			return function;
	}
	return 0;
}

// Overwrites `frames`.
static void count_leaf(struct function_counter *counter, frame_list *frames,
		       const struct profile_entry *entry)
{
	const struct model *model = counter->model;
	size_t above = frames->count - 1;
	uint32_t function = frames->items[above].function;
	if (model_function_in_kernel(model, function) &&
	    !model_function_in_kernel(model, frames->items[0].function)) {
		call_path_own(model, entry->stack, frames);
		above = frames->count;
	}
	uint32_t nearest = above ? frames->items[above - 1].function : 0;
	uint32_t caller = next_named_caller(model, frames, &above) ?: nearest;
	uint32_t outer = next_named_caller(model, frames, &above);

	struct caller_pair *pair =
		KEYED_AT(&counter->pairs, id_mix(id_mix(0, key_pair(caller, outer)), function));
	pair->time_ns += entry->time_ns;
	struct function_figures *leaf = &counter->figures.items[function];
	leaf->self_ns += entry->time_ns;
	if (pair->time_ns > leaf->callers_ns) {
		leaf->callers_ns = pair->time_ns;
		leaf->callers[0] = caller;
		leaf->callers[1] = outer;
	}
}

static void count_totals(struct function_counter *counter, const frame_list *frames,
			 const struct profile_entry *entry)
{
	ARRAY_FOREACH(frames, frame) {
		if (counter->counted_for.items[frame->function] == entry)
			continue;
		counter->counted_for.items[frame->function] = entry;
		struct function_figures *figures = &counter->figures.items[frame->function];
		figures->key = frame->function;
		figures->total_ns += entry->time_ns;
		figures->blocked_ns += entry->state == STATE_BLOCKED ? entry->time_ns : 0;
		figures->runnable_ns += entry->state == STATE_WOKEN ? entry->time_ns : 0;
	}
}

function_table functions_of(const struct profile *profile)
{
	struct function_counter counter = { .model = profile->observer.pass->model };
	ARRAY_AT(&counter.figures, counter.model->functions.count);
	ARRAY_AT(&counter.counted_for, counter.model->functions.count);
	AUTO(array_cleanup) frame_list frames = { 0 };
	ARRAY_FOREACH(&profile->entries, entry) {
		expand(profile, entry->stack, &frames);
		count_totals(&counter, &frames, entry);
		count_leaf(&counter, &frames, entry);
	}

	function_table table = { 0 };
	ARRAY_FOREACH(&counter.figures, figures) {
		if (figures->total_ns)
			must(ARRAY_PUSH(&table, *figures));
	}
	KEYED_SORT(&table, self_ns);
	free(counter.figures.items);
	free(counter.counted_for.items);
	keyed_deinit(&counter.pairs);
	return table;
}

hottest_table functions_hottest_by(const struct profile *profile, enum group_by by)
{
	AUTO(grouping_deinit) struct grouping grouping = { profile->observer.pass, by };
	AUTO(array_cleanup) frame_list frames = { 0 };
	AUTO(keyed_deinit) tally leaves = { 0 };
	ARRAY_FOREACH(&profile->entries, entry) {
		expand(profile, entry->stack, &frames);
		tally_add(&leaves,
			  key_pair(grouping_of_actor(&grouping, entry->actor),
				   frames.items[frames.count - 1].function),
			  entry->time_ns);
	}
	hottest_table table = { 0 };
	ARRAY_FOREACH(&leaves, leaf) {
		struct hottest_function *row = KEYED_AT(&table, key_high(leaf->key));
		if (leaf->total > row->self_ns)
			*row = (struct hottest_function){ row->key, key_low(leaf->key),
							  leaf->total };
	}
	return table;
}

enum likeness {
	UNLIKE,
	CONTAINS,
	SAME_BUT_FOR_ARGUMENTS,
	SAME
};

static enum likeness likeness_of(const char *function, const char *wanted)
{
	size_t length = strlen(wanted);
	if (strncmp(function, wanted, length) == 0 && strchr("(", function[length]))
		return function[length] ? SAME_BUT_FOR_ARGUMENTS : SAME;
	return strcasestr(function, wanted) ? CONTAINS : UNLIKE;
}

function_table functions_matching(const struct model *model, const function_table *functions,
				  const char *name)
{
	function_table matches = { 0 };
	enum likeness best = CONTAINS;
	ARRAY_FOREACH(functions, figures) {
		enum likeness likeness =
			likeness_of(model->functions.items[figures->key].name, name);
		if (likeness > best) {
			best = likeness;
			matches.count = 0;
		}
		if (likeness == best)
			must(ARRAY_PUSH(&matches, *figures));
	}
	KEYED_SORT(&matches, total_ns);
	return matches;
}

// Where the function recurs, its caller is that of the outermost call, and its callee and line are
// those of the innermost. So each list adds up to the total.
static void focus_on_stack(struct function_focus *focus, const struct model *model,
			   const frame_list *frames, int64_t time_ns)
{
	const struct frame *outermost = NULL, *innermost = NULL;
	ARRAY_FOREACH(frames, frame) {
		if (frame_name(model, frame) != focus->name)
			continue;
		outermost = outermost ? outermost : frame;
		innermost = frame;
	}
	if (!innermost)
		return;

	bool is_leaf = innermost == &frames->items[frames->count - 1];
	focus->total_ns += time_ns;
	focus->self_ns += is_leaf ? time_ns : 0;
	if (outermost > frames->items)
		tally_add(&focus->callers, outermost[-1].function, time_ns);
	if (!is_leaf)
		tally_add(&focus->callees, innermost[1].function, time_ns);
	if (innermost->line) {
		struct line_figures *line =
			KEYED_AT(&focus->lines, key_pair(innermost->source, innermost->line));
		line->total_ns += time_ns;
		line->self_ns += is_leaf ? time_ns : 0;
	}
}

struct function_focus function_focus_on(const struct profile *profile, const char *name)
{
	struct function_focus focus = { .name = name };
	AUTO(array_cleanup) frame_list frames = { 0 };
	ARRAY_FOREACH(&profile->entries, entry) {
		expand(profile, entry->stack, &frames);
		focus_on_stack(&focus, profile->observer.pass->model, &frames, entry->time_ns);
	}
	KEYED_SORT(&focus.callers, total);
	KEYED_SORT(&focus.callees, total);
	KEYED_SORT(&focus.lines, total_ns);
	return focus;
}

void function_focus_deinit(struct function_focus *focus)
{
	keyed_deinit(&focus->callers);
	keyed_deinit(&focus->callees);
	keyed_deinit(&focus->lines);
}

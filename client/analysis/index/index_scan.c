// Runs analyses over a range of the index.
#include "client/analysis/history.h"
#include "client/analysis/index/internal.h"

// Up to here a range is read piece by piece, so that a few lengths give exact percentiles.
#define EXACT_PIECES 100000

struct scan {
	struct index_visitor visitor;
	const struct time_index *index;
	const struct index_query *query;
	struct pass *pass;
	bool by_ends, exact;
};

// Returns the observers that want the habit's intervals, or NULL.
static const observer_list *observers_of(const struct scan *scan, const struct habit *habit)
{
	const observer_list *observers = &scan->pass->on_ended[habit->state];
	return observers->count && habit->actor && query_has_thread(scan->query, habit->thread)
		       ? observers
		       : NULL;
}

static struct interval interval_like(const struct habit *habit)
{
	return (struct interval){
		.thread = habit->thread,
		.actor = habit->actor,
		.wait_object = habit->wait_object,
		.stack = habit->stack,
		.state = habit->state,
		.selected = true,
		.switched = habit->traits & TRAIT_SWITCHED,
		.partial = habit->traits & TRAIT_PARTIAL,
		.open = habit->traits & TRAIT_OPEN,
		.spans_loss = habit->traits & TRAIT_SPANS_LOSS,
		.brief = habit->traits & TRAIT_BRIEF,
		.by_interrupt = habit->traits & TRAIT_BY_INTERRUPT,
		.stack_inferred = habit->traits & TRAIT_STACK_INFERRED,
	};
}

static bool take_sums(struct index_visitor *visitor, const struct slice *slice)
{
	struct scan *scan = CONTAINER_OF(visitor, struct scan, visitor);
	if (scan->exact || !query_covers(scan->query, slice))
		return false;
	const uint16_t *entries = slice->entries.items;
	ARRAY_FOREACH(&slice->cells, cell) {
		struct packed_histogram lengths = { cell->count,  cell->total_ns,
						    cell->max_ns, cell->max_time,
						    entries,	  cell->entry_count };
		entries += cell->entry_count;
		const struct habit *habit = &scan->index->habits.items[cell->habit];
		const observer_list *observers = observers_of(scan, habit);
		if (!observers)
			continue;
		struct interval like = interval_like(habit);
		ARRAY_FOREACH(observers, observer)
			(*observer)->intervals_summed(*observer, &like, &lengths);
	}
	return true;
}

static void clip(const struct scan *scan, struct interval *interval)
{
	if (interval->start < scan->query->since) {
		interval->since = interval->start = scan->query->since;
		interval->switched = false;
	}
	if (interval->end > scan->query->until) {
		interval->end = scan->query->until;
		interval->open = true;
		interval->partial = false;
	}
	int64_t min_duration_ns = scan->index->options.selection->min_duration_ns;
	interval->brief = interval->end - interval->start < min_duration_ns &&
			  interval->state != STATE_RUNNING;
}

static void take_pieces(struct index_visitor *visitor, const struct piece *pieces, size_t count)
{
	struct scan *scan = CONTAINER_OF(visitor, struct scan, visitor);
	const struct index_query *query = scan->query;
	for (size_t i = 0; i < count; i++) {
		const struct piece *piece = &pieces[i];
		if (piece->end < query->since || piece->start > query->until)
			continue;
		const struct habit *habit = &scan->index->habits.items[piece->habit];
		const observer_list *observers = observers_of(scan, habit);
		if (!observers ||
		    (scan->by_ends && (piece->end > query->until || habit->traits & TRAIT_OPEN)))
			continue;
		struct interval interval = interval_like(habit);
		interval.since = interval.start = piece->start;
		interval.end = piece->end;
		if (!scan->by_ends)
			clip(scan, &interval);
		ARRAY_FOREACH(observers, observer)
			(*observer)->interval_ended(*observer, &interval);
	}
}

static void hand_out(const struct scan *scan, const struct event *event, uint32_t actor)
{
	if (!scan->pass->actors.items[actor].selected)
		return;
	ARRAY_FOREACH(&scan->pass->observers, observer) {
		if ((*observer)->kinds & EVENT_BIT(event->kind))
			(*observer)->event(*observer, event, actor);
	}
}

struct weighted_stack {
	uint32_t stack, weight;
};

// The samples of one actor and its kin.
struct family {
	uint64_t key;
	uint32_t actor;
	ARRAY(struct weighted_stack) samples;
};

// Like samples become one, whose time is the range's start. `weights` is zero before and after.
static void hand_out_family(const struct scan *scan, struct family *family, uint64_t *weights)
{
	struct weighted_stack *samples = family->samples.items;
	size_t distinct = 0;
	for (size_t i = 0; i < family->samples.count; i++) {
		struct weighted_stack sample = samples[distinct] = samples[i];
		distinct += !weights[sample.stack];
		weights[sample.stack] += sample.weight;
	}
	struct event event = { scan->query->since, scan->pass->actors.items[family->actor].thread,
			       .kind = EVENT_SAMPLE };
	for (size_t i = 0; i < distinct; i++) {
		event.sample.stack = samples[i].stack;
		for (uint64_t *left = &weights[event.sample.stack]; *left;
		     *left -= event.sample.weight) {
			event.sample.weight = (uint32_t)MIN(*left, UINT32_MAX);
			hand_out(scan, &event, family->actor);
		}
	}
}

static void scan_samples(const struct scan *scan)
{
	const struct time_index *index = scan->index;
	const struct index_query *query = scan->query;
	AUTO(keyed_deinit) KEYED(struct family) families = { 0 };
	AUTO(array_cleanup) ARRAY(uint32_t) numbers = { 0 }; // by actor: 1 + its family's place
	ARRAY_AT(&numbers, index->actors.count);
	size_t end = COUNT_BEFORE(&index->samples, query->until + 1);
	for (size_t i = COUNT_BEFORE(&index->samples, query->since); i < end; i++) {
		const struct indexed_sample *sample = &index->samples.items[i];
		uint32_t actor = sample->actor;
		if (!scan->pass->actors.items[actor].selected)
			continue;
		if (UNLIKELY(!numbers.items[actor])) {
			struct family *family = KEYED_AT(
				&families,
				query->kinship ? query->kinship(scan->pass, actor) : actor);
			family->actor = actor;
			numbers.items[actor] = (uint32_t)(family - families.items) + 1;
		}
		must(ARRAY_PUSH(&ARRAY_AT(&families, numbers.items[actor] - 1)->samples,
				(struct weighted_stack){ sample->stack, sample->weight }));
	}

	AUTO(array_cleanup) ARRAY(uint64_t) weights = { 0 };
	ARRAY_AT(&weights, index->model->stacks.count);
	ARRAY_FOREACH(&families, family) {
		hand_out_family(scan, family, weights.items);
		free(family->samples.items);
	}
}

static void scan_requests(const struct scan *scan)
{
	const struct time_index *index = scan->index;
	size_t end = COUNT_BEFORE(&index->requests, scan->query->until + 1);
	for (size_t i = COUNT_BEFORE(&index->requests, scan->query->since); i < end; i++) {
		const struct indexed_request *request = &index->requests.items[i];
		struct io_request io = { .start_time = request->start_time,
					 .transferred = request->bytes,
					 .status = request->status,
					 .device = request->device,
					 .operation = request->operation,
					 .flags = request->flags };
		struct event event = { request->time, index->actors.items[request->actor].thread,
				       .kind = EVENT_IO_END, .io = &io };
		hand_out(scan, &event, request->actor);
	}
}

// Reading the index can add actors, so the pass gets them afterwards.
static int run_scan(struct time_index *index, struct scan *scan, struct error *err)
{
	const struct index_query *query = scan->query;
	struct pass *pass = scan->pass;
	scan->visitor = (struct index_visitor){ take_sums, take_pieces };
	scan->exact = time_index_piece_count(index, query) <= EXACT_PIECES;
	int result = pass->follows_states ? time_index_visit(index, query, &scan->visitor, err) : 0;
	if (result < 0)
		return result;

	pass->actors.count = 0;
	ARRAY_FOREACH(&index->actors, actor) {
		must(ARRAY_PUSH(&pass->actors,
				(struct actor){ actor->thread, actor->team,
						query_has_thread(query, actor->thread) }));
	}
	if (pass->kinds & EVENT_BIT(EVENT_SAMPLE))
		scan_samples(scan);
	if (pass->kinds & EVENT_BIT(EVENT_IO_END))
		scan_requests(scan);
	return 0;
}

int time_index_scan(struct time_index *index, const struct index_query *query, struct pass *pass,
		    struct error *err)
{
	return run_scan(index, &(struct scan){ .index = index, .query = query, .pass = pass }, err);
}

int time_index_scan_ends(struct time_index *index, const struct index_query *query,
			 struct pass *pass, struct error *err)
{
	struct scan scan = { .index = index, .query = query, .pass = pass, .by_ends = true };
	return run_scan(index, &scan, err);
}

#include "client/analysis/index/lanes.h"

#include "client/analysis/history.h"
#include "client/analysis/index/internal.h"

// A range with no more pieces than this is read whole, so that quiet lanes get their intervals.
#define ALL_PIECES 300000
// Otherwise bins may be this many columns wide, and wider ones once this many pieces were read.
#define BIN_COLUMNS 2
#define MAX_PIECES 900000

struct filler {
	struct index_visitor visitor;
	const struct time_index *index;
	struct lanes *lanes;
	struct column_scale scale;
	ARRAY(struct lane *) by_id[LANE_KIND_COUNT];
	size_t pieces_left;
	bool reads_all;
};

void lanes_deinit(struct lanes *lanes)
{
	ARRAY_FOREACH(&lanes->list, lane) {
		free(lane->columns);
		free(lane->leaders);
		free(lane->intervals.items);
		free(lane->samples.items);
	}
	free(lanes->list.items);
}

static inline struct lane *lane_of(const struct filler *filler, enum lane_kind kind, uint32_t id)
{
	return id < filler->by_id[kind].count ? filler->by_id[kind].items[id] : NULL;
}

static inline void cast_votes(struct lane *lane, struct column_span span, uint32_t thread,
			      float share)
{
	for (int column = (int)span.start; column <= (int)span.end; column++) {
		double part = MIN(span.end, column + 1) - MAX(span.start, column);
		vote_cast(&lane->leaders[column], thread, (int64_t)(part * share * 1e6));
	}
}

static int64_t bin_start(const struct slice *slice, size_t bin)
{
	return slice->start +
	       (int64_t)((double)(slice->end - slice->start) * (double)bin / SLICE_BINS);
}

static void add_bins(struct lane *lane, const struct column_span *spans,
		     const uint8_t shares[SLICE_BINS][SHADE_COUNT], const uint32_t *leaders)
{
	if (!lane)
		return;
	lane->has_intervals = false;
	for (size_t bin = 0; bin < SLICE_BINS; bin++) {
		const uint8_t *share = shares[bin];
		shades level =
			(shades){ share[0], share[1], share[2], share[3] } * (1.0F / UINT8_MAX);
		shades_add(lane->columns, spans[bin], level);
		if (leaders)
			cast_votes(lane, spans[bin], leaders[bin], level[SHADE_RUNNING]);
	}
}

static bool needs_pieces(const struct filler *filler, const struct slice *slice)
{
	double columns = (double)(slice->end - slice->start) * filler->scale.per_ns;
	if (filler->reads_all ||
	    (columns > SLICE_BINS * BIN_COLUMNS && slice->inside_count <= filler->pieces_left))
		return true;
	return columns > (double)filler->scale.count;
}

static bool take_sums(struct index_visitor *visitor, const struct slice *slice)
{
	struct filler *filler = CONTAINER_OF(visitor, struct filler, visitor);
	if (needs_pieces(filler, slice)) {
		filler->pieces_left -= MIN(slice->inside_count, filler->pieces_left);
		return false;
	}
	struct column_span spans[SLICE_BINS];
	struct lane *total = lane_of(filler, LANE_TOTAL, 0);
	for (size_t bin = 0; bin < SLICE_BINS; bin++) {
		spans[bin] = column_span_of(&filler->scale, bin_start(slice, bin),
					    bin_start(slice, bin + 1));
		if (total)
			shades_add(total->columns, spans[bin], slice->totals[bin]);
	}
	ARRAY_FOREACH(&slice->threads, bins)
		add_bins(lane_of(filler, LANE_THREAD, bins->thread), spans, bins->shares, NULL);
	ARRAY_FOREACH(&slice->cpus, bins)
		add_bins(lane_of(filler, LANE_CPU, bins->cpu), spans, bins->shares, bins->leaders);
	return true;
}

static void keep_interval(const struct filler *filler, struct lane *lane, const struct piece *piece,
			  const struct habit *habit)
{
	lane->has_intervals = lane->intervals.count < filler->lanes->max_intervals;
	bool blocked = habit->state == STATE_BLOCKED;
	must(ARRAY_PUSH(&lane->intervals,
			(struct lane_interval){
				.start = piece->start,
				.end = piece->end,
				.thread = habit->thread,
				.stack = habit->stack,
				.wait_object = habit->wait_object,
				.waker = blocked ? piece->partner : 0,
				.cpu = blocked ? 0 : piece->partner,
				.state = habit->state,
				.shade = habit->shade,
				.by_interrupt = habit->traits & TRAIT_BY_INTERRUPT,
				.open = habit->traits & TRAIT_OPEN,
			}));
}

static inline void add_piece(const struct filler *filler, const struct piece *piece,
			     const struct habit *habit, bool runs)
{
	struct lane *thread = lane_of(filler, LANE_THREAD, habit->thread);
	struct lane *cpu = runs ? lane_of(filler, LANE_CPU, piece->partner) : NULL;
	struct lane *total = habit->shade == SHADE_BLOCKED ? NULL : lane_of(filler, LANE_TOTAL, 0);
	if (!thread && !cpu && !total)
		return;
	struct column_span span = column_span_of(&filler->scale, piece->start, piece->end);
	shades level = shade_unit(habit->shade);
	if (total)
		shades_add(total->columns, span, level);
	if (thread) {
		shades_add(thread->columns, span, level);
		if (thread->has_intervals)
			keep_interval(filler, thread, piece, habit);
	}
	if (cpu) {
		shades_add(cpu->columns, span, level);
		cast_votes(cpu, span, habit->thread, habit->thread ? 1 : 0);
		if (cpu->has_intervals)
			keep_interval(filler, cpu, piece, habit);
	}
}

static void take_pieces(struct index_visitor *visitor, const struct piece *pieces, size_t count)
{
	const struct filler *filler = CONTAINER_OF(visitor, struct filler, visitor);
	for (size_t i = 0; i < count; i++) {
		const struct piece *piece = &pieces[i];
		if (piece->end < filler->scale.since || piece->start > filler->scale.until)
			continue;
		const struct habit *habit = &filler->index->habits.items[piece->habit];
		add_piece(filler, piece, habit, habit->state == STATE_RUNNING);
	}
}

static void add_samples(const struct filler *filler)
{
	const struct time_index *index = filler->index;
	int64_t interval_ns = index->model->info.interval_ns;
	bool stand_for_runs = !model_has(index->model, HAS_SCHEDULING);
	size_t first = COUNT_BEFORE(&index->samples, filler->scale.since);
	size_t end = COUNT_BEFORE(&index->samples, filler->scale.until + interval_ns);
	bool few = end - first <= filler->lanes->max_intervals * filler->lanes->list.count;
	ARRAY_FOREACH(&filler->lanes->list, lane)
		lane->has_samples = few && lane->kind == LANE_THREAD;
	for (size_t i = first; i < end && (few || stand_for_runs); i++) {
		const struct indexed_sample *sample = &index->samples.items[i];
		struct habit habit = { .thread = index->actors.items[sample->actor].thread };
		struct lane *lane = lane_of(filler, LANE_THREAD, habit.thread);
		if (lane && lane->has_samples) {
			lane->has_samples = lane->samples.count < filler->lanes->max_intervals;
			must(ARRAY_PUSH(&lane->samples,
					(struct lane_sample){ sample->time, sample->stack }));
		}
		struct piece run = { sample->time - interval_ns, sample->time, 0, sample->cpu };
		if (stand_for_runs)
			add_piece(filler, &run, &habit, true);
	}
}

static void add_requests(const struct filler *filler)
{
	const struct time_index *index = filler->index;
	const struct column_scale *scale = &filler->scale;
	size_t end = COUNT_BEFORE(&index->requests, scale->until + index->longest_request_ns + 1);
	for (size_t i = COUNT_BEFORE(&index->requests, scale->since); i < end; i++) {
		const struct indexed_request *request = &index->requests.items[i];
		struct lane *lane = lane_of(filler, LANE_DEVICE, request->device);
		if (lane && request->start_time < request->time)
			shades_add(lane->columns,
				   column_span_of(scale, request->start_time, request->time),
				   shade_unit(SHADE_IO));
	}
}

static int earlier_first(const void *left, const void *right)
{
	const struct lane_interval *a = left, *b = right;
	return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
				    : (a->end > b->end) - (a->end < b->end);
}

static void prepare_lane(struct filler *filler, struct lane *lane)
{
	size_t room = filler->scale.count + 1;
	lane->columns = calloc(room, sizeof(*lane->columns));
	lane->leaders = lane->kind == LANE_CPU ? calloc(room, sizeof(*lane->leaders)) : NULL;
	if (!lane->columns || (lane->kind == LANE_CPU && !lane->leaders))
		exit_out_of_memory();
	lane->has_intervals = (lane->kind == LANE_THREAD || lane->kind == LANE_CPU) &&
			      model_has(filler->index->model, HAS_SCHEDULING);
	*ARRAY_AT(&filler->by_id[lane->kind], lane->id) = lane;
}

int lanes_fill(struct lanes *lanes, struct time_index *index, const struct index_query *query,
	       struct error *err)
{
	struct filler filler = {
		.visitor = { take_sums, take_pieces },
		.index = index,
		.lanes = lanes,
		.scale = column_scale_of(query->since, query->until, lanes->column_count),
		.pieces_left = MAX_PIECES,
		.reads_all =
			lanes->max_intervals && time_index_piece_count(index, query) <= ALL_PIECES,
	};
	ARRAY_FOREACH(&lanes->list, lane)
		prepare_lane(&filler, lane);
	int result = time_index_visit(index, query, &filler.visitor, err);
	add_samples(&filler);
	if (filler.by_id[LANE_DEVICE].count)
		add_requests(&filler);
	ARRAY_FOREACH(&lanes->list, lane) {
		if (lane->has_intervals && lane->intervals.count)
			qsort(lane->intervals.items, lane->intervals.count,
			      sizeof(struct lane_interval), earlier_first);
	}
	for (int kind = 0; kind < LANE_KIND_COUNT; kind++)
		free(filler.by_id[kind].items);
	return result;
}

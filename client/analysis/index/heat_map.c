#include "client/analysis/index/heat_map.h"

#include "client/analysis/history.h"
#include "client/analysis/index/internal.h"

#define MAX_PIECES 900000

struct counter {
	struct index_visitor visitor;
	const struct time_index *index;
	const struct index_query *query;
	heat_map *map;
	bool uses_sums;
	size_t column; // of the latest count
};

static bool is_summed(const struct counter *counter, const struct slice *slice)
{
	return counter->uses_sums && slice->totals && query_covers(counter->query, slice);
}

// No column begins inside a slice whose sums are used.
static void lay_out(const struct counter *counter, size_t column_count)
{
	const struct index_query *query = counter->query;
	heat_map *map = counter->map;
	double width = (double)(query->until - query->since) / (double)column_count;
	for (size_t column = 0; column < column_count; column++) {
		int64_t start = query->since + (int64_t)(width * (double)column);
		const struct slice *slice =
			&counter->index->slices.items[time_index_slice_at(counter->index, start)];
		if (is_summed(counter, slice))
			start = start - slice->start < slice->end - start ? slice->start
									  : slice->end;
		if (!map->count ||
		    (start > map->items[map->count - 1].start && start < query->until))
			ARRAY_AT(map, map->count)->start = start;
	}
}

// Times come nearly in order.
static inline struct heat_column *column_with(struct counter *counter, int64_t time)
{
	const heat_map *map = counter->map;
	size_t column = counter->column;
	if (time < map->items[column].start ||
	    (column + 1 < map->count && time >= map->items[column + 1].start))
		counter->column = COUNT_BEFORE(map, time + 1) - 1;
	return &map->items[counter->column];
}

// Returns HEAT_KIND_COUNT for intervals that do not count.
static inline enum heat_kind kind_of(const struct counter *counter, uint32_t place)
{
	const struct habit *habit = &counter->index->habits.items[place];
	if (habit->state == STATE_RUNNING || !query_has_thread(counter->query, habit->thread) ||
	    habit->traits & (TRAIT_PARTIAL | TRAIT_OPEN | TRAIT_SPANS_LOSS | TRAIT_BRIEF))
		return HEAT_KIND_COUNT;
	return habit->state == STATE_BLOCKED ? HEAT_WAITS : HEAT_RUN_QUEUE;
}

static bool take_sums(struct index_visitor *visitor, const struct slice *slice)
{
	struct counter *counter = CONTAINER_OF(visitor, struct counter, visitor);
	if (!is_summed(counter, slice))
		return false;
	struct heat_column *column = column_with(counter, slice->start);
	const uint16_t *entries = slice->entries.items;
	ARRAY_FOREACH(&slice->cells, cell) {
		enum heat_kind kind = kind_of(counter, cell->habit);
		for (size_t i = 0; kind != HEAT_KIND_COUNT && i < cell->entry_count; i++)
			column->counts[kind][heat_row_of(packed_bucket(entries[i]))] +=
				packed_count(entries[i]);
		entries += cell->entry_count;
	}
	return true;
}

static inline void count_one(struct counter *counter, enum heat_kind kind, int64_t start,
			     int64_t end)
{
	column_with(counter, end)->counts[kind][heat_row_of(histogram_bucket(end - start))]++;
}

static void take_pieces(struct index_visitor *visitor, const struct piece *pieces, size_t count)
{
	struct counter *counter = CONTAINER_OF(visitor, struct counter, visitor);
	for (size_t i = 0; i < count; i++) {
		const struct piece *piece = &pieces[i];
		if (piece->end < counter->query->since || piece->end > counter->query->until)
			continue;
		enum heat_kind kind = kind_of(counter, piece->habit);
		if (kind != HEAT_KIND_COUNT)
			count_one(counter, kind, piece->start, piece->end);
	}
}

static void count_requests(struct counter *counter)
{
	const struct time_index *index = counter->index;
	int64_t min_duration_ns = index->options.selection->min_duration_ns;
	size_t end = COUNT_BEFORE(&index->requests, counter->query->until + 1);
	for (size_t i = COUNT_BEFORE(&index->requests, counter->query->since); i < end; i++) {
		const struct indexed_request *request = &index->requests.items[i];
		if (request->time - request->start_time >= min_duration_ns &&
		    query_has_thread(counter->query, index->actors.items[request->actor].thread))
			count_one(counter, HEAT_IO, request->start_time, request->time);
	}
}

int heat_map_fill(heat_map *map, size_t column_count, struct time_index *index,
		  const struct index_query *query, struct error *err)
{
	struct counter counter = {
		.visitor = { take_sums, take_pieces },
		.index = index,
		.query = query,
		.map = map,
		.uses_sums = time_index_piece_count(index, query) > MAX_PIECES,
	};
	lay_out(&counter, column_count);
	count_requests(&counter);
	return time_index_visit(index, query, &counter.visitor, err);
}

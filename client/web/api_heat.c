// The heat maps of latencies.
#include <inttypes.h>

#include "client/analysis/index/heat_map.h"
#include "client/web/api.h"

#define USUAL_COLUMNS 100
#define MAX_COLUMNS 1000

static void print_heat(const heat_map *map, enum heat_kind kind, FILE *out)
{
	size_t low = HEAT_ROWS, high = 0;
	ARRAY_FOREACH(map, column) {
		for (size_t row = 0; row < HEAT_ROWS; row++) {
			low = column->counts[kind][row] ? MIN(low, row) : low;
			high = column->counts[kind][row] ? MAX(high, row + 1) : high;
		}
	}
	fputs("{\"bounds_ns\":[", out);
	for (size_t row = low; row <= high; row++)
		fprintf(out, "%s%" PRId64, row > low ? "," : "", heat_row_start(row));
	fputs("],\"counts\":[", out);
	ARRAY_FOREACH(map, column) {
		fputs(column == map->items ? "[" : ",[", out);
		for (size_t row = low; row < high; row++)
			fprintf(out, "%s%" PRIu32, row > low ? "," : "", column->counts[kind][row]);
		fputc(']', out);
	}
	fputs("]}", out);
}

static void print_heat_maps(void *context, FILE *out)
{
	static const char *const names[] = { "run_queue", "waits", "io" };
	const heat_map *map = context;
	ARRAY_FOREACH(map, column)
		fprintf(out, "%s%" PRId64, column == map->items ? ",\"column_times\":[" : ",",
			column->start);
	fputc(']', out);
	for (enum heat_kind kind = 0; kind < HEAT_KIND_COUNT; kind++) {
		fprintf(out, ",\"%s\":", names[kind]);
		print_heat(map, kind, out);
	}
}

int api_heat(struct api_call *call, struct error *err)
{
	AUTO(array_cleanup) heat_map map = { 0 };
	int64_t columns = USUAL_COLUMNS;
	const struct query *query = &call->query;
	int result = parameter_count(call->parameters, "columns", 1, MAX_COLUMNS, &columns, err);
	result = result
			 ?: heat_map_fill(&map, (size_t)columns, query->source->index,
					  &query->in_index, err);
	return result ?: api_print(call, print_heat_maps, &map, err);
}

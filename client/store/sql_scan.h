// Where the rows of an SQL table come from. A row is a run of cells, each a number: the value
// itself, the address of a string, or an id in the model.
#pragma once

#include "client/analysis/pass.h"
#include "client/store/sql.h"

#define SQL_NULL INT64_MIN

typedef ARRAY(int64_t) cell_list;

struct sql_scan;

// Exactly one of the functions is set. Like an analysis, they end the program if memory runs out.
struct sql_source {
	// Gives a row, or none, for each event of the kind. The rows are then in time order.
	void (*event)(struct sql_scan *scan, const struct event *event);
	enum event_kind kind;
	// The same for each interval in which a selected thread did not run.
	void (*interval)(struct sql_scan *scan, const struct interval *interval);
	// Gives all rows at once.
	int (*all)(struct sql_scan *scan, struct error *err);
};

struct sql_scan {
	struct recording *recording;
	const struct model *model;
	const struct sql_source *source;
	struct selection selection;
	cell_list cells;

	ARRAY(uint8_t) verdicts; // by thread: 0 until known, then 1 + whether it is selected
	struct id_map selected_pids;
	struct recording_reader *reader;
	struct pass pass;
	struct observer observer;
	bool ended;
};

// The caller sets the first four members, and zeroes the rest. `tid` is a hint, or NULL.
int sql_scan_begin(struct sql_scan *scan, const int32_t *tid, struct error *err);
void sql_scan_deinit(struct sql_scan *scan);

// Appends more rows, perhaps none, to the cells; `ended` is set once there are no more.
int sql_scan_more(struct sql_scan *scan, struct error *err);

// For sources.
bool sql_scan_has_thread(struct sql_scan *scan, uint32_t thread);
bool sql_scan_has_process(struct sql_scan *scan, int32_t pid);

#define SQL_ROW(scan, ...)                                                                   \
	do {                                                                                 \
		const int64_t row_[] = { __VA_ARGS__ };                                      \
		must(ARRAY_RESERVE(&(scan)->cells, (scan)->cells.count + ARRAY_SIZE(row_))); \
		memcpy((scan)->cells.items + (scan)->cells.count, row_, sizeof(row_));       \
		(scan)->cells.count += ARRAY_SIZE(row_);                                     \
	} while (0)

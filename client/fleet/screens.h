// The screens of `profctl fleet`, as text or as JSON.
#pragma once

#include "client/fleet/query.h"
#include "client/report/report.h"

enum fleet_view {
	FLEET_CPU,
	FLEET_OFFCPU,
	FLEET_SCHED,
	FLEET_IO,
};

extern const char *const fleet_view_names[]; // ends with NULL

// A selection, and its sums.
struct fleet_part {
	struct clickhouse *server;
	struct fleet_selection selection;
	fleet_groups total; // one
	struct fleet_profile stacks;
};

void fleet_part_deinit(struct fleet_part *part);
// Fails with -ENODATA if nothing is selected. The stacks need the total.
int fleet_part_load_total(struct fleet_part *part, struct error *err);
int fleet_part_load_stacks(struct fleet_part *part, enum fleet_view view, struct error *err);

// Says on stderr how the stacks fall short, if they do.
void fleet_part_warn(const struct fleet_part *part);

// `by` is a column, or NULL for an overview.
int fleet_report_write(struct fleet_part *part, enum fleet_view kind, const char *by,
		       const struct report_options *options, struct page *page, struct error *err);
int fleet_diff_write(struct fleet_part parts[2], const struct report_options *options,
		     struct page *page, struct error *err);

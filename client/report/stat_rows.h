// Prints the rows of `profctl stat`, a period at a time.
#pragma once

#include "client/analysis/periods.h"
#include "client/text/rows.h"

struct stat_rows {
	struct periods periods;
	struct rows rows;
	size_t limit; // for each period; 0 for all
	uint64_t periods_printed;
	int result; // of the first write that failed, with its message in `err`
	struct error *err;
};

void stat_rows_init(struct stat_rows *stat, FILE *out, enum rows_format format, enum group_by by,
		    size_t limit, struct error *err);
void stat_rows_deinit(struct stat_rows *stat);
int stat_rows_finish(struct stat_rows *stat);

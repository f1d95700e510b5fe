// The screens of `profctl report`, `why` and `diff`, as text or as JSON. docs/reports.md has the
// keys.
//
//	AUTO(page_deinit) struct page page = page_for_json();
//	int result = report_write(recording, &selection, &options, &page, err);
//	... page.root ...
//
// Each function reads the selection's range, and fails with -ENODATA if the recording lacks the
// events that it needs. What it has written by then is incomplete.
#pragma once

#include "client/model/selection.h"
#include "client/report/page.h"
#include "client/store/recording.h"

enum report_view {
	VIEW_OVERVIEW,
	VIEW_CPU,
	VIEW_OFFCPU,
	VIEW_WALL,
	VIEW_SCHED,
	VIEW_IO,
	VIEW_PROCS,
};

enum report_order {
	ORDER_SELF,
	ORDER_TOTAL,
};

extern const char *const report_view_names[], *const report_order_names[]; // end with NULL

// Leaves `by` or `limit` to the view. JSON then has every row.
#define REPORT_DEFAULT (-1)

struct report_options {
	int view; // enum report_view
	int by; // enum group_by
	int order; // enum report_order, for functions
	int64_t limit; // rows in each table; 0 for all
	const char *function; // to show the callers, callees and lines of; or NULL
	bool absolute; // for diff: compare totals, not time per second
};

#define REPORT_OPTIONS_DEFAULT                                \
	{                                                     \
		.by = REPORT_DEFAULT, .limit = REPORT_DEFAULT \
	}

int report_write(struct recording *recording, const struct selection *selection,
		 const struct report_options *options, struct page *page, struct error *err);

// `thread` is a tid, a pid, a name or a glob; NULL means the threads that the selection names, else
// the main one. Fails with -ESRCH if there is none.
int why_write(struct recording *recording, const struct selection *selection, const char *thread,
	      const struct report_options *options, struct page *page, struct error *err);

// Both arrays hold the old, then the new.
int diff_write(struct recording *const recordings[2], const struct selection selections[2],
	       const struct report_options *options, struct page *page, struct error *err);

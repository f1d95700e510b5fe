// Thread times, group by group, for one period after another.
#pragma once

#include "client/analysis/thread_times.h"

struct period_row {
	uint64_t key;
	struct time_figures times; // without distributions
	int32_t pid, tid; // as in a group_identity
	char *name;
};

struct period {
	int64_t start, end;
	uint64_t lost;
	KEYED(struct period_row) rows; // ordered by the time that they ran or were runnable
};

// The caller sets the first two members.
struct periods {
	enum group_by by;
	void (*report)(struct periods *periods, const struct period *period);

	struct observer observer;
	struct thread_times times;
	struct grouping grouping;
	struct period period;
	size_t losses_counted;
};

void periods_observe(struct periods *periods, struct pass *pass, int64_t period_ns);
void periods_deinit(struct periods *periods);

// Saves the period so far in a form that needs no model. It follows pass_cut().
void periods_save(struct periods *periods);

// Follows pass_restart().
void periods_restart(struct periods *periods);

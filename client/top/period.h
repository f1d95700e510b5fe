// The figures of one period, from which any grouping and any row's details follow when asked for.
#pragma once

#include "client/analysis/profile.h"
#include "client/analysis/thread_times.h"
#include "client/analysis/waits.h"

struct top_figures {
	struct thread_times times;
	struct profile profile;
	struct waits waits;
};

void top_figures_observe(struct top_figures *figures, struct pass *pass);
void top_figures_deinit(struct top_figures *figures);

// Zeroed, it is none: `pass.model` is NULL.
struct top_period {
	int64_t start, end;
	struct pass pass; // has only the model and the actors
	struct top_figures figures;
	struct model *retired_model; // the pass's, once the stream has gone on with another
};

// Replaces the period with what `figures` has gathered since `start`, which begins anew.
// It follows pass_cut() or pass_finish().
void top_period_take(struct top_period *period, struct top_figures *figures, int64_t start,
		     int64_t end);
void top_period_deinit(struct top_period *period);

// For a model that a live stream has left. The period keeps it if its ids are that model's.
void top_period_adopt(struct top_period *period, struct model *model);

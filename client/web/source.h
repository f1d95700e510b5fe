// The recording behind a dashboard, and its index. It is indexed a step at a time, so that a page
// can show the first part at once, and a recording that grows is followed in the same way.
#pragma once

#include "client/analysis/call_tree.h"
#include "client/analysis/index/time_index.h"
#include "client/analysis/profile.h"
#include "client/store/recording.h"

enum source_state {
	SOURCE_LOADING,
	SOURCE_LIVE,
	SOURCE_STALLED, // It is followed, but nothing has come for a while.
	SOURCE_COMPLETE,
	SOURCE_FAILED, // What was indexed before can still be shown.
	SOURCE_BROKEN, // Nothing can.
};

struct source {
	struct recording *recording;
	struct selection selection;
	const char *title; // in place of the file's name; or NULL
	bool follows;
	bool hides_args;
	enum profile_view first_view; // that the page opens with
	struct source *baseline; // for differential flame graphs; or NULL

	int64_t origin; // what "0s" means, even after old events have expired
	struct time_index *index;
	struct call_tree tree;
	enum source_state state;
	struct error failure;

	struct recording_reader *reader;
	struct recording *reopened; // owned
	int64_t opened_start, grew_at;
};

// The caller has set the members above the gap, and loaded the selection's range. The recording
// and what the selection points to outlive the source, which must not move.
int source_init(struct source *source, struct error *err);
void source_deinit(struct source *source);

// Works for about `budget_ns` at most. Returns whether the range or the state has changed.
bool source_advance(struct source *source, int64_t budget_ns);

// Indexes all that there is now.
int source_complete(struct source *source, struct error *err);

const char *source_state_name(const struct source *source);

static inline const struct model *source_model(const struct source *source)
{
	return recording_model(source->recording);
}

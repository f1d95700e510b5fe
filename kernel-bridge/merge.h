// Takes records from many sources in time order. Each source is in order, or nearly so.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

#define MERGE_NEVER INT64_MAX // the time of a source that is empty
#define MERGE_AT_ONCE 0 // ahead of every record

enum merge_step {
	MERGE_NEXT, // the source has set its `time` anew
	MERGE_WAIT, // nothing may pass this source for now
	MERGE_GONE, // the merge must forget the source, which may have been freed
};

struct merge_source {
	int64_t time; // of its next record
	enum merge_step (*take)(struct merge_source *source);
};

struct merge_entry {
	int64_t time;
	struct merge_source *source;
};

// A zeroed merge is empty.
struct merge {
	ARRAY(struct merge_entry) entries; // the first `heap_size` are a heap; the rest are new
	size_t heap_size;
};

void merge_deinit(struct merge *merge); // Leaves it empty and usable.

// A source's take() may call this. Returns 0 or -ENOMEM.
int merge_add(struct merge *merge, struct merge_source *source);

// Takes every record up to and including `until`. Returns false if a source made it wait. Between
// runs, sources may change their times.
bool merge_run(struct merge *merge, int64_t until);

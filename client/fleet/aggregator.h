// Sums a pass into batches, one for each interval of the wall clock.
#pragma once

#include "client/analysis/pass.h"
#include "client/fleet/batch.h"
#include "client/model/stack_text.h"

// A stack's share of a row, until the stack has its names.
struct unnamed_stack {
	uint64_t key;
	uint32_t batch, row, stack;
	bool is_offcpu;
	uint64_t count;
	int64_t total_ns;
};

struct aggregator {
	struct observer observer;
	bool with_args;
	ARRAY(struct batch) batches; // the last is still open
	ARRAY(uint32_t) row_numbers; // by actor: its row in the open batch, plus 1
	KEYED(struct unnamed_stack) unnamed;
	text_buffer frames, text;
};

// `interval_s` divides an hour.
void aggregator_observe(struct aggregator *aggregator, struct pass *pass, int64_t interval_s);
void aggregator_deinit(struct aggregator *aggregator);

static inline bool aggregator_has_batch(const struct aggregator *aggregator)
{
	return aggregator->batches.count > 1;
}

// Lets go of the model's ids, which must have their names by now.
void aggregator_settle(struct aggregator *aggregator);

// Settles, and moves the oldest batch that has ended to the caller. Returns false if none has.
bool aggregator_take(struct aggregator *aggregator, struct batch *batch_ret);

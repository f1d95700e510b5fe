// Copies rows from one model to another as they are asked for, each with what it refers to.
#pragma once

#include "client/model/event.h"
#include "client/model/model.h"

// The caller sets the first members, and zeroes the rest. Failures show in to->out_of_memory.
struct model_copy {
	const struct model *from; // not read for rows that have been copied
	struct model *to;
	bool from_is_older; // A team or thread that `to` already has then stays as it is.
	bool drops_history; // Teams lose their links to the programs before their execs.

	ARRAY(uint32_t) ids[MODEL_TABLE_COUNT];
};

void model_copy_deinit(struct model_copy *copy);

// Returns the row's id in `to`. Frames and clocks have no ids of their own there.
uint32_t model_copy_row(struct model_copy *copy, enum model_table table, uint32_t id);

// Copies every row but the clocks, after which `from` is no longer needed.
void model_copy_all_rows(struct model_copy *copy);

// Brings the copy of a row up to date, if it has one, after the row has changed in `from`.
void model_copy_change(struct model_copy *copy, struct model_change change);

// Copies the info and the clocks.
void model_copy_info(struct model_copy *copy);

// Changes an event's ids to those of `to`. An IO event is pointed to `io`, which gets its request.
void model_copy_event(struct model_copy *copy, struct event *event, struct io_request *io);

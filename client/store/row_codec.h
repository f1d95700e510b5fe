// Stores a model as a log: each block has the rows that were added or changed since the last.
// Losses and clocks are not part of it.
#pragma once

#include "client/store/columns.h"

// Zeroed, it has written nothing.
struct row_encoder {
	struct column_writer columns;
	uint32_t written[MODEL_TABLE_COUNT]; // the highest id
};

// Replaces `block` with what is new, or with nothing, and takes it off the model's changes.
// Returns 0, 1 if more is left than fits a block, or -ENOMEM.
int rows_encode(struct row_encoder *encoder, struct model *model, byte_buffer *block);

// Applies a block. Returns 0, -EBADMSG or -ENOMEM. The model is unsafe until rows_are_valid().
int rows_decode(const void *block, size_t size, struct model *model);

// Whether every id leads to a row, and every chain of them ends.
bool rows_are_valid(const struct model *model);

struct id_limits id_limits_of(const struct model *model);

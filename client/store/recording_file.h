// What recording.c shares with reader.c.
#pragma once

#include "client/model/model_copy.h"
#include "client/store/columns.h"
#include "client/store/database.h"
#include "client/store/recording.h"

struct segment {
	size_t first_chunk, end_chunk; // places in the recording's chunks
	bool loaded;
	struct id_limits limits;
	struct model_copy ids; // to those of the recording's model; unused if `to` is NULL
};

struct recording {
	char *path;
	sqlite3 *db;
	sqlite3_stmt *select_block;
	ZSTD_DCtx *decompressor;
	struct model *model;
	ARRAY(struct chunk) chunks;
	ARRAY(struct segment) segments;
	size_t segments_loaded_below; // one more than the place of the latest that is loaded
	struct id_map kept_blocks; // by id
	struct model *growing_rows; // of the last segment, under its own ids: see follow.c
};

// A connection begins inside a transaction.
int recording_connect(struct recording *recording, struct error *err);
void recording_disconnect(struct recording *recording);

// Adds the chunks that follow the known ones, and their segments.
int recording_read_chunks(struct recording *recording, struct error *err);

// Applies the segment's rows from `first_chunk` on to a model that has the segment's ids.
int recording_read_rows(struct recording *recording, struct segment *segment, size_t first_chunk,
			struct model *model, struct error *err);

// Returns the place of the first chunk that ends at `time` or later, or else of the last one.
size_t recording_chunk_at(const struct recording *recording, int64_t time);
struct segment *recording_segment_of(const struct recording *recording, size_t chunk);

// Replaces `block` with a block that the chunk has, decompressed.
int recording_fetch(struct recording *recording, const struct chunk *chunk, enum block_kind kind,
		    byte_buffer *block, struct error *err);

// Describes -ENOMEM or -EBADMSG from a codec, and passes 0 on.
int recording_codec_result(const struct recording *recording, int result, struct error *err);

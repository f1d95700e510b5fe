#include "client/store/recording_file.h"
#include "client/store/row_codec.h"

// How much of a running flight recording is held in memory, since its oldest part can expire at
// any moment. A transaction would protect it too, but would let the recorder's log grow.
#define KEPT_MAX_BYTES (64 * MIB)

int recording_codec_result(const struct recording *recording, int result, struct error *err)
{
	if (result == -ENOMEM)
		return error_no_memory(err);
	return result < 0 ? database_damaged(recording->path, err) : 0;
}

static int add_chunk(struct recording *recording, sqlite3_stmt *row)
{
	struct chunk chunk = {
		.id = sqlite3_column_int64(row, 0),
		.segment = sqlite3_column_int64(row, 1),
		.start_time = sqlite3_column_int64(row, 2),
		.end_time = sqlite3_column_int64(row, 3),
		.contents = (uint32_t)sqlite3_column_int64(row, 4),
	};
	const void *tids = sqlite3_column_blob(row, 5);
	size_t place = recording->chunks.count;
	struct chunk before = place ? recording->chunks.items[place - 1]
				    : (struct chunk){ .end_time = -TIME_LIMIT };
	bool begins_segment = chunk.segment == chunk.id;
	if (!tids || sqlite3_column_bytes(row, 5) != sizeof(chunk.tids) || chunk.id < 1 ||
	    chunk.id > CHUNK_ID_MAX || chunk.start_time < before.end_time ||
	    chunk.end_time < chunk.start_time || chunk.end_time > TIME_LIMIT ||
	    (place && chunk.id != before.id + 1) || (!begins_segment && !recording->segments.count))
		return -EBADMSG;
	memcpy(&chunk.tids, tids, sizeof(chunk.tids));

	if (ARRAY_PUSH(&recording->chunks, chunk) < 0 ||
	    (begins_segment &&
	     ARRAY_PUSH(&recording->segments, (struct segment){ .first_chunk = place }) < 0))
		return -ENOMEM;
	recording->segments.items[recording->segments.count - 1].end_chunk = place + 1;
	return 0;
}

int recording_read_chunks(struct recording *recording, struct error *err)
{
	size_t known = recording->chunks.count;
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	int code = sqlite3_prepare_v2(recording->db, "SELECT * FROM chunks WHERE id > ?", -1,
				      &statement, NULL);
	sqlite3_bind_int64(statement, 1, known ? recording->chunks.items[known - 1].id : INT64_MIN);
	while (statement && (code = sqlite3_step(statement)) == SQLITE_ROW) {
		int result = add_chunk(recording, statement);
		if (result < 0)
			return recording_codec_result(recording, result, err);
	}
	return code == SQLITE_DONE ? 0
				   : database_error(recording->db, "read", recording->path, err);
}

static int read_index(struct recording *recording, struct error *err)
{
	int result = recording_read_chunks(recording, err);
	if (result < 0)
		return result;
	if (!recording->chunks.count)
		return error_set(err, -ENODATA,
				 "%s is an unfinished recording that holds no events\n"
				 "  a copy of a running one lacks them: save it with profctl dump",
				 recording->path);
	struct capture_info *info = &recording->model->info;
	info->start_time = recording->chunks.items[0].start_time;
	info->end_time = recording->chunks.items[recording->chunks.count - 1].end_time;
	return 0;
}

int recording_connect(struct recording *recording, struct error *err)
{
	int result = database_open(recording->path, false, &recording->db, err);
	if (result == 0 && sqlite3_prepare_v2(recording->db, "SELECT data FROM blocks WHERE id = ?",
					      -1, &recording->select_block, NULL))
		return database_error(recording->db, "read", recording->path, err);
	return result;
}

void recording_disconnect(struct recording *recording)
{
	sqlite3_finalize(TAKE_PTR(recording->select_block));
	sqlite3_close_v2(TAKE_PTR(recording->db));
}

int recording_open(const char *path, struct recording **recording_ret, struct error *err)
{
	AUTO(recording_cleanup) struct recording *recording = calloc(1, sizeof(*recording));
	if (!recording || !(recording->path = strdup(path)) ||
	    !(recording->model = model_create()) || !(recording->decompressor = ZSTD_createDCtx()))
		return error_no_memory(err);
	int result = recording_connect(recording, err);
	if (result < 0)
		return result;
	if (database_read_facts(recording->db, recording->model))
		return database_error(recording->db, "read", path, err);
	if (recording->model->out_of_memory)
		return error_no_memory(err);
	result = read_index(recording, err);
	if (result == 0)
		*recording_ret = TAKE_PTR(recording);
	return result;
}

void recording_close(struct recording *recording)
{
	if (!recording)
		return;
	for (size_t i = 0; i < recording->segments.count; i++)
		model_copy_deinit(&recording->segments.items[i].ids);
	id_map_free_all(&recording->kept_blocks);
	free(recording->segments.items);
	free(recording->chunks.items);
	model_destroy(recording->model);
	ZSTD_freeDCtx(recording->decompressor);
	model_destroy(recording->growing_rows);
	recording_disconnect(recording);
	free(recording->path);
	free(recording);
}

const char *recording_path(const struct recording *recording)
{
	return recording->path;
}

struct model *recording_model_to_change(struct recording *recording)
{
	return recording->model;
}

const struct model *recording_model(const struct recording *recording)
{
	return recording->model;
}

size_t recording_chunk_at(const struct recording *recording, int64_t time)
{
	size_t low = 0, high = recording->chunks.count - 1;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (recording->chunks.items[middle].end_time < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct segment *recording_segment_of(const struct recording *recording, size_t chunk)
{
	size_t low = 0, high = recording->segments.count - 1;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (recording->segments.items[middle].end_chunk <= chunk)
			low = middle + 1;
		else
			high = middle;
	}
	return &recording->segments.items[low];
}

struct kept_block {
	size_t size;
	uint8_t bytes[];
};

DEFINE_CLEANUP(statement_reset, sqlite3_stmt *, sqlite3_reset)

// The bytes last until the statement is reset.
static int select_block(struct recording *recording, sqlite3_stmt *statement, int64_t id,
			struct cursor *bytes_ret, struct error *err)
{
	int code = sqlite3_bind_int64(statement, 1, id) ?: sqlite3_step(statement);
	if (code == SQLITE_DONE && recording->model->info.flight_recorder)
		return error_set(err, -ESTALE,
				 "a part of %s expired while it was being read\n"
				 "  save it with profctl dump, and read that",
				 recording->path);
	if (code == SQLITE_DONE)
		return database_damaged(recording->path, err);
	if (code != SQLITE_ROW)
		return database_error(recording->db, "read", recording->path, err);
	const void *bytes = sqlite3_column_blob(statement, 0);
	*bytes_ret = cursor_over(bytes, (size_t)sqlite3_column_bytes(statement, 0));
	return bytes ? 0 : database_damaged(recording->path, err);
}

int recording_fetch(struct recording *recording, const struct chunk *chunk, enum block_kind kind,
		    byte_buffer *block, struct error *err)
{
	AUTO(statement_reset) sqlite3_stmt *statement = recording->select_block;
	int64_t id = chunk->id * BLOCK_IDS_PER_CHUNK + kind;
	const struct kept_block *kept = id_map_get(&recording->kept_blocks, (uint64_t)id);
	struct cursor stored = kept ? cursor_over(kept->bytes, kept->size) : (struct cursor){ 0 };
	int result = kept ? 0 : select_block(recording, statement, id, &stored, err);
	if (result < 0)
		return result;
	result = block_decompress(recording->decompressor, stored.next, stored.left, block);
	return recording_codec_result(recording, result, err);
}

// Returns the size of the block.
static int keep_block(struct recording *recording, int64_t id, struct error *err)
{
	AUTO(statement_reset) sqlite3_stmt *statement = recording->select_block;
	struct cursor stored = cursor_over("", 0);
	int result = select_block(recording, statement, id, &stored, err);
	if (result < 0)
		return result;
	struct kept_block *kept = malloc(sizeof(*kept) + stored.left);
	if (!kept || id_map_set(&recording->kept_blocks, (uint64_t)id, kept) < 0) {
		free(kept);
		return error_no_memory(err);
	}
	kept->size = stored.left;
	memcpy(kept->bytes, stored.next, stored.left);
	return (int)stored.left;
}

static int keep_oldest_blocks(struct recording *recording, size_t first, size_t end,
			      struct error *err)
{
	size_t total = 0;
	for (size_t place = first; place < end && total < KEPT_MAX_BYTES; place++) {
		const struct chunk *chunk = &recording->chunks.items[place];
		for (int kind = 0; kind < BLOCK_ROWS; kind++) {
			if (!(chunk->contents & 1U << kind))
				continue;
			int size =
				keep_block(recording, chunk->id * BLOCK_IDS_PER_CHUNK + kind, err);
			if (size < 0)
				return size;
			total += (size_t)size;
		}
	}
	return 0;
}

int recording_read_rows(struct recording *recording, struct segment *segment, size_t first_chunk,
			struct model *model, struct error *err)
{
	AUTO(array_cleanup) byte_buffer block = { 0 };
	for (size_t place = first_chunk; place < segment->end_chunk; place++) {
		const struct chunk *chunk = &recording->chunks.items[place];
		if (!(chunk->contents & 1U << BLOCK_ROWS))
			continue;
		int result = recording_fetch(recording, chunk, BLOCK_ROWS, &block, err);
		if (result < 0)
			return result;
		if ((result = rows_decode(block.items, block.count, model)) < 0)
			return recording_codec_result(recording, result, err);
	}
	segment->limits = id_limits_of(model);
	segment->limits.cpus = recording->model->info.cpus;
	return rows_are_valid(model) ? 0 : database_damaged(recording->path, err);
}

// The first segment to be loaded keeps its ids, so the events of most files need no translation.
static int load_segment(struct recording *recording, struct segment *segment, struct error *err)
{
	size_t place = (size_t)(segment - recording->segments.items);
	AUTO(model_cleanup) struct model *own = model_create();
	if (!own)
		return error_no_memory(err);
	int result = recording_read_rows(recording, segment, segment->first_chunk, own, err);
	if (result < 0)
		return result;

	if (recording->segments_loaded_below) {
		segment->ids.from = own;
		segment->ids.to = recording->model;
		segment->ids.from_is_older = place < recording->segments_loaded_below;
		model_copy_all_rows(&segment->ids);
	} else {
		model_copy_info(&(struct model_copy){ .from = recording->model, .to = own });
		for (size_t i = 1; i < recording->model->losses.count; i++)
			model_add_loss(own, recording->model->losses.items[i]);
		struct model without_rows = *recording->model;
		*recording->model = *own;
		*own = without_rows;
	}
	recording->segments_loaded_below = MAX(recording->segments_loaded_below, place + 1);
	segment->loaded = !recording->model->out_of_memory;
	return segment->loaded ? 0 : error_no_memory(err);
}

int recording_load(struct recording *recording, int64_t since, int64_t until, struct error *err)
{
	struct segment *first =
		recording_segment_of(recording, recording_chunk_at(recording, since));
	struct segment *last = recording_segment_of(
		recording, recording_chunk_at(recording, MIN(MAX(since, until), TIME_LIMIT) + 1));
	int result = 0;
	for (struct segment *segment = first; segment <= last && result == 0; segment++)
		if (!segment->loaded)
			result = load_segment(recording, segment, err);

	// The transaction in which the index was read ends with the first load.
	if (sqlite3_get_autocommit(recording->db))
		return result;
	const struct capture_info *info = &recording->model->info;
	if (result == 0 && info->flight_recorder && !info->finished)
		result = keep_oldest_blocks(recording, first->first_chunk, last->end_chunk, err);
	DATABASE_RUN(recording->db, NULL, "COMMIT");
	return result;
}

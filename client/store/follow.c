#include "client/store/follow.h"

#include <limits.h>

#include "client/store/recording_file.h"

#define LOG_PATIENCE_MS 1000
#define HEADER_PATIENCE_MS 100
#define LOG_TURNS 3

// Losses and clocks come in time order, and the file may have forgotten the oldest.
static void adopt_facts(struct model *model, const struct model *facts)
{
	struct capture_info info = facts->info;
	info.start_time = model->info.start_time;
	info.end_time = model->info.end_time;
	model_set_info(model, info);

	for (size_t i = 1; i < facts->clocks.count; i++)
		if (facts->clocks.items[i].time > model->clocks.items[model->clocks.count - 1].time)
			model_add_clocks(model, facts->clocks.items[i]);

	int64_t latest = model->losses.items[model->losses.count - 1].time;
	size_t known_then = 0;
	for (size_t i = model->losses.count - 1; i && model->losses.items[i].time == latest; i--)
		known_then++;
	for (size_t i = 1; i < facts->losses.count; i++) {
		const struct loss *loss = &facts->losses.items[i];
		if (loss->time == latest && known_then)
			known_then--;
		else if (loss->time >= latest)
			model_add_loss(model, *loss);
	}
}

static int read_facts(struct recording *recording, struct error *err)
{
	AUTO(model_cleanup) struct model *facts = model_create();
	if (!facts)
		return error_no_memory(err);
	int64_t start_time;
	if (database_read_facts(recording->db, facts) ||
	    DATABASE_RUN(recording->db, &start_time,
			 "SELECT start_time FROM chunks ORDER BY id LIMIT 1"))
		return database_error(recording->db, "read", recording->path, err);
	struct model *model = recording->model;
	adopt_facts(model, facts);
	model->info.end_time = recording->chunks.items[recording->chunks.count - 1].end_time;
	// The chunk that ends at the new start is gone.
	if (start_time > model->info.start_time)
		model->info.start_time = MIN(start_time, model->info.end_time - 1) + 1;
	return model->out_of_memory || facts->out_of_memory ? error_no_memory(err) : 0;
}

// A segment that did not keep its ids needs a model of its own for as long as it grows.
static int extend_copy(struct recording *recording, struct segment *segment, size_t first_chunk,
		       struct error *err)
{
	if (!recording->growing_rows) {
		if (!(recording->growing_rows = model_create()))
			return error_no_memory(err);
		recording->growing_rows->keeps_changes = true;
		first_chunk = segment->first_chunk;
	}
	struct model *rows = recording->growing_rows;
	int result = recording_read_rows(recording, segment, first_chunk, rows, err);
	if (result < 0)
		return result;

	segment->ids.from = rows;
	segment->ids.to = recording->model;
	for (size_t i = 0; i < rows->changes.count; i++)
		model_copy_change(&segment->ids, rows->changes.items[i]);
	rows->changes.count = 0;
	model_copy_all_rows(&segment->ids);
	return recording->model->out_of_memory ? error_no_memory(err) : 0;
}

static int extend_segments(struct recording *recording, size_t first_chunk, struct error *err)
{
	struct segment *end = recording->segments.items + recording->segments.count;
	int result = 0;
	for (struct segment *segment = recording_segment_of(recording, first_chunk);
	     segment < end && result == 0; segment++) {
		if (!segment->loaded)
			model_destroy(TAKE_PTR(recording->growing_rows));
		result = segment->loaded && !segment->ids.to
				 ? recording_read_rows(recording, segment, first_chunk,
						       recording->model, err)
				 : extend_copy(recording, segment, first_chunk, err);
		segment->loaded = true;
	}
	recording->segments_loaded_below = recording->segments.count;
	return result;
}

// The recorder can leave its log only while nobody else has the file open. It deletes the log
// first, and then changes the file's header. Whoever opens the file in between makes a new log and
// would keep the recorder waiting, so a log that is back means another turn.
static int let_recorder_finish(struct recording *recording, struct error *err)
{
	char log[PATH_MAX + 8];
	snprintf(log, sizeof(log), "%s-wal", sqlite3_db_filename(recording->db, "main"));
	for (int turn = 0; turn < LOG_TURNS; turn++) {
		recording_disconnect(recording);
		for (int waited_ms = 0; waited_ms < LOG_PATIENCE_MS && access(log, F_OK) == 0;)
			waited_ms += sqlite3_sleep(5);
		sqlite3_sleep(HEADER_PATIENCE_MS);
		int result = recording_connect(recording, err);
		if (result < 0)
			return result;
		DATABASE_RUN(recording->db, NULL, "COMMIT");
		if (access(log, F_OK) != 0)
			break;
	}
	return 0;
}

static int read_news(struct recording *recording, struct error *err)
{
	size_t known = recording->chunks.count;
	int64_t finished;
	if (DATABASE_RUN(recording->db, &finished, "SELECT finished FROM info"))
		return database_error(recording->db, "read", recording->path, err);
	int result = recording_read_chunks(recording, err);
	bool has_chunks = recording->chunks.count > known;
	if (result < 0 || (!has_chunks && !finished))
		return result;
	return read_facts(recording, err)
		       ?: (has_chunks ? extend_segments(recording, known, err) : 0) ?: 1;
}

int recording_follow(struct recording *recording, struct error *err)
{
	if (recording->model->info.finished)
		return 0;
	DATABASE_RUN(recording->db, NULL, "BEGIN");
	int result = read_news(recording, err);
	DATABASE_RUN(recording->db, NULL, "COMMIT");
	if (result > 0 && recording->model->info.finished)
		return let_recorder_finish(recording, err) ?: 1;
	return result;
}

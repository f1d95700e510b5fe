#include "client/store/chunk_store.h"

#include <pthread.h>
#include <sys/statvfs.h>

#include "base/thread.h"
#include "client/model/model_copy.h"
#include "client/store/output_file.h"
#include "client/text/units.h"

#define QUEUE_MAX_BYTES (64 * MIB)
#define LOG_MIN_BYTES ((int64_t)(96 * KIB))
#define LOG_MAX_BYTES ((int64_t)(4 * MIB))
#define PAGE_BYTES 4096
#define READER_PATIENCE_MS 1000
#define USUAL_COMPRESSION 2 // on the low side

struct chunk_store {
	char *path;
	struct writer_options options;
	int claim;
	pthread_t thread;

	// The thread's own.
	sqlite3 *db;
	ZSTD_CCtx *compressor;
	byte_buffer stored[BLOCK_KIND_COUNT];
	int64_t last_id, segment;
	bool has_slow_reader;

	pthread_mutex_t lock; // guards what follows
	pthread_cond_t changed;
	struct pending_chunk *first, *last; // The first stays queued while it is being written.
	size_t queued_bytes, queued_segments, put_into_segment;
	bool closing;
	int failure;
	struct error failure_text;
	struct writer_progress progress;
};

void pending_chunk_destroy(struct pending_chunk *chunk)
{
	for (size_t i = 0; i < BLOCK_KIND_COUNT; i++)
		free(chunk->blocks[i].items);
	model_destroy(chunk->facts);
	free(chunk);
}

static size_t total_size(const byte_buffer blocks[BLOCK_KIND_COUNT])
{
	size_t size = 0;
	for (size_t i = 0; i < BLOCK_KIND_COUNT; i++)
		size += blocks[i].count;
	return size;
}

static bool expires(const struct writer_options *options)
{
	return options->keep_ns || options->max_bytes;
}

static int used_bytes(sqlite3 *db, int64_t *bytes_ret)
{
	int64_t pages = 0, free_pages = 0;
	int code = DATABASE_RUN(db, &pages, "PRAGMA page_count")
			   ?: DATABASE_RUN(db, &free_pages, "PRAGMA freelist_count");
	*bytes_ret = (pages - free_pages) * PAGE_BYTES;
	return code;
}

static int delete_before(sqlite3 *db, int64_t chunk, int64_t time)
{
	return DATABASE_RUN(db, NULL, "DELETE FROM blocks WHERE id < ?", chunk * BLOCK_IDS_PER_CHUNK)
	       ?: DATABASE_RUN(db, NULL, "DELETE FROM chunks WHERE id < ?", chunk)
	       ?: DATABASE_RUN(db, NULL, "DELETE FROM losses WHERE time < ?", time)
	       ?: DATABASE_RUN(db, NULL,
			       "DELETE FROM clocks WHERE time < "
			       "(SELECT max(time) FROM clocks WHERE time <= ?)",
			       time);
}

// Deletes the oldest segments, until the rest and `coming_bytes` are within the limits.
static int expire(struct chunk_store *store, int64_t now, size_t coming_bytes)
{
	sqlite3 *db = store->db;
	// The rest is for the log and its index.
	int64_t room = store->options.max_bytes / 16 * 15 - LOG_MIN_BYTES - (int64_t)coming_bytes;
	for (;;) {
		int64_t second = 0, second_start = 0, used = 0;
		int code = DATABASE_RUN(db, &second,
					"SELECT id FROM chunks WHERE id = segment AND "
					"id > (SELECT min(id) FROM chunks) LIMIT 1")
			   ?: DATABASE_RUN(db, &second_start,
					   "SELECT start_time FROM chunks WHERE id = ?", second)
			   ?: used_bytes(db, &used);
		bool too_old =
			store->options.keep_ns && now - second_start >= store->options.keep_ns;
		bool too_big = store->options.max_bytes && used > room;
		if (code || !second || !(too_old || too_big))
			return code;
		if ((code = delete_before(db, second, second_start)))
			return code;
	}
}

static int insert_blob(sqlite3 *db, const char *sql, const int64_t *values, int count,
		       const void *blob, size_t size)
{
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	int code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL)
			   ?: sqlite3_bind_blob64(statement, count + 1, blob, size, SQLITE_STATIC);
	for (int i = 0; i < count && code == SQLITE_OK; i++)
		code = sqlite3_bind_int64(statement, i + 1, values[i]);
	code = code ?: sqlite3_step(statement);
	return code == SQLITE_DONE ? SQLITE_OK : code;
}

static int insert_chunk(struct chunk_store *store, const struct pending_chunk *chunk)
{
	sqlite3 *db = store->db;
	const struct chunk *index = &chunk->index;
	const int64_t row[] = { index->id, index->segment, index->start_time, index->end_time,
				index->contents };
	int code = (sqlite3_get_autocommit(db) ? DATABASE_RUN(db, NULL, "BEGIN") : SQLITE_OK)
			   ?: insert_blob(db, "INSERT INTO chunks VALUES (?,?,?,?,?,?)", row,
					  ARRAY_SIZE(row), &index->tids, sizeof(index->tids));
	if (code == SQLITE_OK && expires(&store->options))
		code = expire(store, index->end_time, total_size(store->stored));
	for (int64_t kind = 0; kind < BLOCK_KIND_COUNT && code == SQLITE_OK; kind++)
		if (store->stored[kind].count)
			code = insert_blob(db, "INSERT INTO blocks VALUES (?,?)",
					   &(int64_t){ index->id * BLOCK_IDS_PER_CHUNK + kind }, 1,
					   store->stored[kind].items, store->stored[kind].count);
	if (code || !chunk->facts)
		return code;
	return database_write_facts(db, chunk->facts) ?: DATABASE_RUN(db, NULL, "COMMIT");
}

// A recording without a limit leaves the last of the disk to others.
static int check_free_space(const struct chunk_store *store, struct error *err)
{
	struct statvfs disk;
	if (!store->options.live || store->options.max_bytes || fstatvfs(store->claim, &disk) < 0)
		return 0;
	uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	if (disk.f_bavail >= disk.f_blocks / 50 || free_bytes >= GIB)
		return 0;
	return error_set(err, -ENOSPC,
			 "the disk that holds %s is nearly full: only %s are free\n"
			 "  make room, or bound the recording with --max-size",
			 store->path, BYTES(free_bytes));
}

static int write_chunk(struct chunk_store *store, struct pending_chunk *chunk,
		       struct writer_progress *progress, struct error *err)
{
	chunk->index.id = ++store->last_id;
	if (chunk->begins_segment)
		store->segment = chunk->index.id;
	chunk->index.segment = store->segment;
	for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
		store->stored[kind].count = 0;
		if (!chunk->blocks[kind].count)
			continue;
		chunk->index.contents |= 1U << kind;
		if (block_compress(store->compressor, kind == BLOCK_ROWS ? 5 : 1,
				   &chunk->blocks[kind], &store->stored[kind]) < 0)
			return error_no_memory(err);
	}

	int64_t used;
	if (insert_chunk(store, chunk) || used_bytes(store->db, &used))
		return database_error(store->db, "write", store->path, err);
	progress->file_bytes = (uint64_t)used;
	progress->segment_bytes =
		chunk->begins_segment ? 0 : progress->segment_bytes + total_size(store->stored);
	if (!chunk->facts)
		return 0;
	progress->stored_until = chunk->index.end_time;
	return check_free_space(store, err);
}

static void *write_queue(void *argument)
{
	struct chunk_store *store = argument;
	pthread_mutex_lock(&store->lock);
	while (store->first || !store->closing) {
		struct pending_chunk *chunk = store->first;
		if (!chunk) {
			pthread_cond_wait(&store->changed, &store->lock);
			continue;
		}
		struct writer_progress progress = store->progress;
		int failure = store->failure;
		pthread_mutex_unlock(&store->lock);
		// Others read the text only once they have seen `failure`.
		failure = failure ?: write_chunk(store, chunk, &progress, &store->failure_text);
		pthread_mutex_lock(&store->lock);

		store->failure = failure;
		store->progress = progress;
		store->first = chunk->next;
		store->queued_segments -= chunk->begins_segment;
		store->queued_bytes -= total_size(chunk->blocks);
		pending_chunk_destroy(chunk);
		pthread_cond_broadcast(&store->changed);
	}
	pthread_mutex_unlock(&store->lock);
	return NULL;
}

// Returns with the lock held.
static int wait_for_queue(struct chunk_store *store, size_t allowed_bytes, struct error *err)
{
	pthread_mutex_lock(&store->lock);
	while (store->first && store->queued_bytes >= allowed_bytes)
		pthread_cond_wait(&store->changed, &store->lock);
	if (store->failure)
		*err = store->failure_text;
	return store->failure;
}

int chunk_store_put(struct chunk_store *store, struct pending_chunk *chunk, struct error *err)
{
	int result = wait_for_queue(store, QUEUE_MAX_BYTES, err);
	*(store->first ? &store->last->next : &store->first) = chunk;
	store->last = chunk;
	store->queued_segments += chunk->begins_segment;
	store->put_into_segment =
		chunk->begins_segment ? 0 : store->put_into_segment + total_size(chunk->blocks);
	store->queued_bytes += total_size(chunk->blocks);
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
	return result;
}

int chunk_store_wait(struct chunk_store *store, struct error *err)
{
	int result = wait_for_queue(store, 0, err);
	pthread_mutex_unlock(&store->lock);
	return result;
}

struct writer_progress chunk_store_progress(struct chunk_store *store)
{
	pthread_mutex_lock(&store->lock);
	struct writer_progress progress = store->progress;
	if (store->queued_segments)
		progress.segment_bytes = 0;
	progress.segment_bytes +=
		MIN(store->queued_bytes, store->put_into_segment) / USUAL_COMPRESSION;
	pthread_mutex_unlock(&store->lock);
	return progress;
}

static void destroy(struct chunk_store *store)
{
	sqlite3_close_v2(store->db);
	fd_cleanup(&store->claim);
	ZSTD_freeCCtx(store->compressor);
	for (size_t i = 0; i < BLOCK_KIND_COUNT; i++)
		free(store->stored[i].items);
	free(store->path);
	free(store);
}

DEFINE_CLEANUP(store_cleanup, struct chunk_store *, destroy)

// Returns 1 if the file is a flight recorder's and is now open, or 0 if a new one is needed.
static int continue_file(struct chunk_store *store, struct model *earlier, struct error *err)
{
	AUTO_CLOSE int claim = output_file_claim(store->path, err);
	if (claim < 0)
		return claim == -EBUSY ? claim : 0;
	AUTO(database_cleanup) sqlite3 *db = NULL;
	AUTO(model_cleanup) struct model *facts = model_create();
	int64_t last_id, end_time;
	if (!facts || database_open(store->path, true, &db, err) < 0 ||
	    database_read_facts(db, facts) || !facts->info.flight_recorder ||
	    DATABASE_RUN(db, &last_id, "SELECT max(id) FROM chunks") ||
	    DATABASE_RUN(db, &end_time, "SELECT end_time FROM chunks WHERE id = ?", last_id) ||
	    last_id < 1 || last_id > CHUNK_ID_MAX || end_time < 0 || end_time > TIME_LIMIT / 2)
		return 0;

	facts->info.end_time = end_time;
	model_copy_info(&(struct model_copy){ .from = facts, .to = earlier });
	store->last_id = last_id;
	store->db = TAKE_PTR(db);
	store->claim = TAKE_FD(claim);
	return 1;
}

// Free pages are used again, so a file shrinks only if its limit was lowered.
static int shrink_to_limit(struct chunk_store *store)
{
	int64_t pages;
	int code = DATABASE_RUN(store->db, &pages, "PRAGMA page_count");
	if (code || !store->options.max_bytes || pages * PAGE_BYTES <= store->options.max_bytes)
		return code;
	sqlite3_limit(store->db, SQLITE_LIMIT_ATTACHED, 1); // as VACUUM does
	return expire(store, 0, 0) ?: DATABASE_RUN(store->db, NULL, "VACUUM");
}

static int64_t log_bytes(const struct chunk_store *store)
{
	return MIN(store->options.max_bytes / 32 ?: INT64_MAX, LOG_MAX_BYTES);
}

// A reader's transaction keeps the log from being reused. Within a size limit we wait for it, once.
static int limit_log(void *argument, sqlite3 *db, const char *name, int pages)
{
	struct chunk_store *store = argument;
	if ((int64_t)pages * PAGE_BYTES < log_bytes(store))
		return SQLITE_OK;
	bool waits = store->options.max_bytes && !store->has_slow_reader;
	int logged, merged;
	int code = sqlite3_wal_checkpoint_v2(
		db, name, waits ? SQLITE_CHECKPOINT_RESTART : SQLITE_CHECKPOINT_PASSIVE, &logged,
		&merged);
	store->has_slow_reader = code != SQLITE_OK || merged < logged;
	return SQLITE_OK;
}

static int prepare_for_readers(struct chunk_store *store)
{
	char sql[200];
	// Only a flight recorder needs to outlive a power failure. Syncs would disturb a workload.
	snprintf(
		sql, sizeof(sql),
		"PRAGMA synchronous = %s; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = %lld",
		expires(&store->options) ? "NORMAL" : "OFF", (long long)log_bytes(store));
	sqlite3_wal_hook(store->db, limit_log, store);
	sqlite3_busy_timeout(store->db, READER_PATIENCE_MS);
	return sqlite3_exec(store->db, sql, NULL, NULL, NULL);
}

static int open_file(struct chunk_store *store, struct model *earlier, struct error *err)
{
	int continued = expires(&store->options) ? continue_file(store, earlier, err) : 0;
	if (continued < 0)
		return continued;
	if (!continued) {
		store->claim = output_file_claim_new(store->path, err);
		int result = MIN(store->claim, 0) ?: database_create(store->path, &store->db, err);
		if (result < 0)
			return result;
	}
	if ((continued && shrink_to_limit(store)) ||
	    (store->options.live && prepare_for_readers(store)))
		return database_error(store->db, "write", store->path, err);
	return 0;
}

int chunk_store_open(const char *path, const struct writer_options *options, struct model *earlier,
		     struct chunk_store **store_ret, struct error *err)
{
	AUTO(store_cleanup) struct chunk_store *store = malloc(sizeof(*store));
	if (!store)
		return error_no_memory(err);
	*store = (struct chunk_store){
		.options = *options,
		.claim = -1,
		.compressor = ZSTD_createCCtx(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	if (!store->compressor)
		return error_no_memory(err);
	if (!(store->path = output_path_resolve(path, err)))
		return -ENOENT;
	int result = open_file(store, earlier, err)
			     ?: thread_start(&store->thread, "store", write_queue, store, err);
	if (result == 0)
		*store_ret = TAKE_PTR(store);
	return result;
}

static int finish_file(struct chunk_store *store, struct model *facts)
{
	sqlite3 *db = store->db;
	if (store->failure) {
		DATABASE_RUN(db, NULL, "ROLLBACK");
		// The log's room can then be used again.
		DATABASE_RUN(db, NULL, "PRAGMA wal_checkpoint");
		facts->info.failure = model_intern_string(facts, store->failure_text.message);
	}
	int code = DATABASE_RUN(db, NULL, "BEGIN")
			   ?: database_write_facts(db, facts) ?: DATABASE_RUN(db, NULL, "COMMIT");
	if (code || !store->options.live)
		return code;

	// Leaving the log takes the file for ourselves. If a reader stays, the log is emptied.
	for (int waited_ms = 0; waited_ms < READER_PATIENCE_MS; waited_ms += sqlite3_sleep(10))
		if ((code = DATABASE_RUN(db, NULL, "PRAGMA journal_mode = DELETE")) != SQLITE_BUSY)
			return code;
	return DATABASE_RUN(db, NULL, "PRAGMA wal_checkpoint(TRUNCATE)");
}

int chunk_store_close(struct chunk_store *store, struct model *facts, struct error *err)
{
	pthread_mutex_lock(&store->lock);
	store->closing = true;
	pthread_cond_broadcast(&store->changed);
	pthread_mutex_unlock(&store->lock);
	pthread_join(store->thread, NULL);

	int result = 0;
	if (facts && finish_file(store, facts))
		result = database_error(store->db, "write", store->path, err);
	if (store->failure) {
		result = store->failure;
		*err = store->failure_text;
	}
	destroy(store);
	return result;
}

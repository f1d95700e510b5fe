// The SQLite file around the blocks: its schema, and the small tables that are plain rows.
//
// Events are cut into chunks of at most a second, and each chunk has a block for each set of
// events. Chunks form segments. The ids of a segment are its own, so old ones can be deleted.
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "client/model/model.h"

#define RECORDING_APPLICATION_ID 0x50726f66 // "Prof"
#define RECORDING_FORMAT_VERSION 1

// The first four are the bits of EVENTS_*, in their order.
enum block_kind {
	BLOCK_SCHEDULING,
	BLOCK_SAMPLES,
	BLOCK_IO,
	BLOCK_SNAPSHOTS,
	BLOCK_PRESENT, // the state of threads and IO before the chunk's events
	BLOCK_ROWS,
	BLOCK_KIND_COUNT,
};

#define EVENT_SET_COUNT BLOCK_PRESENT
#define BLOCK_IDS_PER_CHUNK 8
#define CHUNK_ID_MAX ((int64_t)1 << 56)

// Beside 1 << enum block_kind: nothing was recorded between the chunk before and this one.
#define CHUNK_AFTER_GAP 0x100

// A bit for each tid, modulo their number.
struct tid_filter {
	uint8_t bits[32];
};

static inline void tid_filter_add(struct tid_filter *filter, int32_t tid)
{
	filter->bits[(uint8_t)tid / 8] |= 1 << (uint8_t)tid % 8;
}

static inline bool tid_filters_meet(const struct tid_filter *a, const struct tid_filter *b)
{
	for (size_t i = 0; i < sizeof(a->bits); i++)
		if (a->bits[i] & b->bits[i])
			return true;
	return false;
}

// A row of the time index.
struct chunk {
	int64_t id;
	int64_t segment; // the id of its first chunk
	int64_t start_time, end_time; // both included
	uint32_t contents;
	struct tid_filter tids;
};

DEFINE_CLEANUP(database_cleanup, sqlite3 *, sqlite3_close_v2)
DEFINE_CLEANUP(statement_cleanup, sqlite3_stmt *, sqlite3_finalize)

// Refuses a file that is not a recording of a known format. A file opened for reading is left
// inside a transaction.
int database_open(const char *path, bool for_writing, sqlite3 **db_ret, struct error *err);

// Makes a recording of the empty file at `path`.
int database_create(const char *path, sqlite3 **db_ret, struct error *err);

// Describes the failure of the latest call on `db`. `action` is "read" or "write".
int database_error(sqlite3 *db, const char *action, const char *path, struct error *err);
int database_damaged(const char *path, struct error *err);

// The functions below return SQLite's result codes.

// Runs a statement with integers for its parameters. `first_ret` can be NULL; it gets the first
// column of the first row, or 0.
int database_run(sqlite3 *db, const char *sql, const int64_t *values, size_t count,
		 int64_t *first_ret);
#define DATABASE_RUN(db, first_ret, sql, ...)                          \
	database_run(db, sql, (const int64_t[]){ 0, __VA_ARGS__ } + 1, \
		     ARRAY_SIZE(((const int64_t[]){ 0, __VA_ARGS__ })) - 1, first_ret)

// Both deal with a model's info, last serial, clocks and losses. Clocks and losses are appended.
int database_write_facts(sqlite3 *db, const struct model *facts);
int database_read_facts(sqlite3 *db, struct model *facts);

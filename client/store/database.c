#include "client/store/database.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "client/store/columns.h"

#define BUSY_TIMEOUT_MS 5000
#define CPUS_MAX 65536

static const char *const schema[] = {
	"CREATE TABLE info (last_serial INTEGER, flags INTEGER, cpus INTEGER, online_cpus INTEGER, "
	"interval_ns INTEGER, main_pid INTEGER, exit_status INTEGER, recorder_pid INTEGER, "
	"recorder_cpu_ns INTEGER, finished INTEGER, flight_recorder INTEGER, failure TEXT, "
	"scope TEXT, command TEXT, host TEXT, system TEXT, machine TEXT)",
	"CREATE TABLE clocks (time INTEGER, boot_ns INTEGER, wall_ns INTEGER)",
	"CREATE TABLE losses (time INTEGER, start_time INTEGER, end_time INTEGER, count INTEGER, "
	"flags INTEGER, place INTEGER)",
	"CREATE TABLE chunks (id INTEGER PRIMARY KEY, segment INTEGER, start_time INTEGER, "
	"end_time INTEGER, contents INTEGER, tids BLOB)",
	"CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB)",
};

int database_damaged(const char *path, struct error *err)
{
	return error_set(err, -EBADMSG, "%s is a damaged or truncated recording", path);
}

int database_error(sqlite3 *db, const char *action, const char *path, struct error *err)
{
	int code = sqlite3_errcode(db) & 0xff, system_code = sqlite3_system_errno(db);
	if (code == SQLITE_NOTADB)
		return error_set(err, -ENOEXEC, "%s is not a profilerd recording", path);
	if (code == SQLITE_CORRUPT || code == SQLITE_TOOBIG)
		return database_damaged(path, err);
	if (code == SQLITE_FULL)
		return error_set(err, -ENOSPC, "cannot %s %s: the disk is full", action, path);
	if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_code)
		return error_system(err, -system_code, "cannot %s %s", action, path);
	return error_set(err, -EIO, "cannot %s %s: %s", action, path, sqlite3_errmsg(db));
}

static int step_once(sqlite3_stmt *statement, int64_t *first_ret)
{
	int code = sqlite3_step(statement);
	if (first_ret)
		*first_ret = code == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
	return code == SQLITE_ROW || code == SQLITE_DONE ? SQLITE_OK : code;
}

static int prepare_with(sqlite3 *db, const char *sql, const int64_t *values, size_t count,
			sqlite3_stmt **statement_ret)
{
	int code = sqlite3_prepare_v2(db, sql, -1, statement_ret, NULL);
	for (size_t i = 0; i < count && code == SQLITE_OK; i++)
		code = sqlite3_bind_int64(*statement_ret, (int)i + 1, values[i]);
	return code;
}

int database_run(sqlite3 *db, const char *sql, const int64_t *values, size_t count,
		 int64_t *first_ret)
{
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	return prepare_with(db, sql, values, count, &statement) ?: step_once(statement, first_ret);
}

// Nothing in the file gets to run: no view, trigger or function.
static int open_guarded(const char *path, int flags, sqlite3 **db_ret)
{
	// Where SQLite was built to take URIs, it would take "file:x" for one.
	AUTO_FREE char *plain_path = text_format("%s%s", *path == '/' ? "" : "./", path);
	if (!plain_path)
		return SQLITE_NOMEM;
	int code = sqlite3_open_v2(plain_path, db_ret, flags | SQLITE_OPEN_NOMUTEX, NULL);
	if (code != SQLITE_OK)
		return code;
	sqlite3_db_config(*db_ret, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(*db_ret, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
	sqlite3_db_config(*db_ret, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(*db_ret, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
	sqlite3_limit(*db_ret, SQLITE_LIMIT_LENGTH, (int)(2 * BLOCK_MAX_SIZE));
	sqlite3_limit(*db_ret, SQLITE_LIMIT_ATTACHED, 0);
	sqlite3_busy_timeout(*db_ret, BUSY_TIMEOUT_MS);
	return sqlite3_exec(*db_ret,
			    "PRAGMA mmap_size = 0; PRAGMA cell_size_check = ON;"
			    "PRAGMA cache_size = 64; PRAGMA secure_delete = FAST",
			    NULL, NULL, NULL);
}

static bool has_known_schema(sqlite3 *db)
{
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	if (sqlite3_prepare_v2(db, "SELECT sql FROM sqlite_schema", -1, &statement, NULL))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(schema); i++)
		if (sqlite3_step(statement) != SQLITE_ROW ||
		    strcmp(schema[i], (const char *)sqlite3_column_text(statement, 0) ?: "") != 0)
			return false;
	return sqlite3_step(statement) == SQLITE_DONE;
}

static int allow_only_reading(void *unused, int action, const char *first, const char *second,
			      const char *database, const char *trigger)
{
	return action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_TRANSACTION
		       ? SQLITE_OK
		       : SQLITE_DENY;
}

int database_open(const char *path, bool for_writing, sqlite3 **db_ret, struct error *err)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return error_errno(err, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return error_set(err, -ENOEXEC, "%s is not a recording: it is not a regular file",
				 path);

	AUTO(database_cleanup) sqlite3 *db = NULL;
	int flags =
		for_writing ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW : SQLITE_OPEN_READONLY;
	int64_t application = 0, version = 0;
	if (open_guarded(path, flags, &db) || (!for_writing && DATABASE_RUN(db, NULL, "BEGIN")) ||
	    DATABASE_RUN(db, &application, "PRAGMA application_id") ||
	    DATABASE_RUN(db, &version, "PRAGMA user_version"))
		return database_error(db, "read", path, err);
	if (application != RECORDING_APPLICATION_ID)
		return error_set(err, -ENOEXEC, "%s is not a profilerd recording", path);
	if (version > RECORDING_FORMAT_VERSION)
		return error_set(err, -ENOTSUP,
				 "%s is from a newer version of profilerd: it has format %lld, and "
				 "this one reads up to %d\n  upgrade profilerd to read it",
				 path, (long long)version, RECORDING_FORMAT_VERSION);
	if (!has_known_schema(db))
		return error_set(err, -EBADMSG,
				 "%s is a damaged recording: its tables have been changed", path);
	if (!for_writing)
		sqlite3_set_authorizer(db, allow_only_reading, NULL);
	*db_ret = TAKE_PTR(db);
	return 0;
}

int database_create(const char *path, sqlite3 **db_ret, struct error *err)
{
	char preamble[200];
	snprintf(preamble, sizeof(preamble),
		 "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN;"
		 "PRAGMA application_id = %d; PRAGMA user_version = %d",
		 RECORDING_APPLICATION_ID, RECORDING_FORMAT_VERSION);
	AUTO(database_cleanup) sqlite3 *db = NULL;
	int code = open_guarded(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW, &db)
			   ?: sqlite3_exec(db, preamble, NULL, NULL, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(schema) && code == SQLITE_OK; i++)
		code = DATABASE_RUN(db, NULL, schema[i]);
	if (code || DATABASE_RUN(db, NULL, "COMMIT"))
		return database_error(db, "write", path, err);
	*db_ret = TAKE_PTR(db);
	return 0;
}

static int write_info(sqlite3 *db, const struct model *facts)
{
	const struct capture_info *info = &facts->info;
	const int64_t numbers[] = {
		(int64_t)facts->last_serial,
		info->flags,
		info->cpus,
		info->online_cpus,
		info->interval_ns,
		info->main_pid,
		info->exit_status,
		info->recorder_pid,
		info->recorder_cpu_ns,
		info->finished,
		info->flight_recorder,
	};
	const char *texts[] = { info->failure, info->scope,  info->command,
				info->host,    info->system, info->machine };
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	int code = DATABASE_RUN(db, NULL, "DELETE FROM info")
			   ?: prepare_with(
				      db,
				      "INSERT INTO info VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
				      numbers, ARRAY_SIZE(numbers), &statement);
	for (size_t i = 0; i < ARRAY_SIZE(texts) && code == SQLITE_OK; i++)
		code = sqlite3_bind_text(statement, (int)(ARRAY_SIZE(numbers) + i + 1), texts[i],
					 -1, SQLITE_STATIC);
	return code ?: step_once(statement, NULL);
}

int database_write_facts(sqlite3 *db, const struct model *facts)
{
	int code = write_info(db, facts);
	for (size_t i = 1; i < facts->clocks.count && code == SQLITE_OK; i++) {
		const struct clock_reading *reading = &facts->clocks.items[i];
		code = DATABASE_RUN(db, NULL, "INSERT INTO clocks VALUES (?,?,?)", reading->time,
				    reading->boot_ns, reading->wall_ns);
	}
	for (size_t i = 1; i < facts->losses.count && code == SQLITE_OK; i++) {
		const struct loss *loss = &facts->losses.items[i];
		code = DATABASE_RUN(db, NULL, "INSERT INTO losses VALUES (?,?,?,?,?,?)", loss->time,
				    loss->start_time, loss->end_time, (int64_t)loss->count,
				    loss->flags, loss->place);
	}
	return code;
}

static int64_t column_within(sqlite3_stmt *row, int column, int64_t low, int64_t high)
{
	int64_t value = sqlite3_column_int64(row, column);
	return CLAMP(value, low, high);
}

static int64_t column_time(sqlite3_stmt *row, int column)
{
	return column_within(row, column, -TIME_LIMIT, TIME_LIMIT);
}

static void read_info(sqlite3_stmt *row, struct model *facts)
{
	facts->last_serial = (uint64_t)sqlite3_column_int64(row, 0);
	struct capture_info info = {
		.flags = (uint32_t)sqlite3_column_int64(row, 1),
		.cpus = (uint32_t)column_within(row, 2, 1, CPUS_MAX),
		.online_cpus = (uint32_t)column_within(row, 3, 0, CPUS_MAX),
		.interval_ns = column_within(row, 4, 0, (int64_t)UINT32_MAX * 1000),
		.main_pid = sqlite3_column_int(row, 5),
		.exit_status = sqlite3_column_int(row, 6),
		.recorder_pid = sqlite3_column_int(row, 7),
		.recorder_cpu_ns = column_time(row, 8),
		.finished = sqlite3_column_int(row, 9),
		.flight_recorder = sqlite3_column_int(row, 10),
		.failure = (const char *)sqlite3_column_text(row, 11),
		.scope = (const char *)sqlite3_column_text(row, 12),
		.command = (const char *)sqlite3_column_text(row, 13),
		.host = (const char *)sqlite3_column_text(row, 14),
		.system = (const char *)sqlite3_column_text(row, 15),
		.machine = (const char *)sqlite3_column_text(row, 16),
	};
	model_set_info(facts, info);
}

static void read_clocks(sqlite3_stmt *row, struct model *facts)
{
	model_add_clocks(facts, (struct clock_reading){ column_time(row, 0), column_time(row, 1),
							column_within(row, 2, 0, 2 * TIME_LIMIT) });
}

static void read_loss(sqlite3_stmt *row, struct model *facts)
{
	model_add_loss(facts,
		       (struct loss){ column_time(row, 0), column_time(row, 1), column_time(row, 2),
				      (uint64_t)sqlite3_column_int64(row, 3),
				      (uint32_t)sqlite3_column_int64(row, 4),
				      (uint32_t)sqlite3_column_int64(row, 5) });
}

static int read_rows(sqlite3 *db, const char *sql, void (*take)(sqlite3_stmt *, struct model *),
		     struct model *facts)
{
	AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
	int code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
	if (code != SQLITE_OK)
		return code;
	while ((code = sqlite3_step(statement)) == SQLITE_ROW)
		take(statement, facts);
	return code == SQLITE_DONE ? SQLITE_OK : code;
}

int database_read_facts(sqlite3 *db, struct model *facts)
{
	return read_rows(db, "SELECT * FROM info LIMIT 1", read_info, facts)
		       ?: read_rows(db, "SELECT * FROM clocks ORDER BY time, rowid", read_clocks, facts)
		       ?: read_rows(db, "SELECT * FROM losses ORDER BY time, rowid", read_loss, facts);
}

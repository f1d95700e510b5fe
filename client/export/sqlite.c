// The tables of `profctl query` as plain ones, which any SQLite client reads.
#include <fcntl.h>
#include <string.h>

#include "client/export/export.h"
#include "client/store/scratch.h"
#include "client/store/sql.h"

DEFINE_CLEANUP(sql_text_cleanup, char *, sqlite3_free)

static int run(sqlite3 *db, sqlite3_str *statement)
{
	AUTO(sql_text_cleanup) char *sql = sqlite3_str_finish(statement);
	return sql ? sqlite3_exec(db, sql, NULL, NULL, NULL) : SQLITE_NOMEM;
}

static bool holds_arguments(const struct sql_column *column)
{
	return strcmp(column->name, "args") == 0 || strcmp(column->name, "command") == 0;
}

static int copy_table(sqlite3 *db, const struct sql_table *table, bool with_args)
{
	sqlite3_str *sql = sqlite3_str_new(db);
	sqlite3_str_appendf(sql, "CREATE TABLE plain.%s (", table->name);
	for (const struct sql_column *column = table->columns; column->name; column++)
		sqlite3_str_appendf(sql, "%s %s%s", column->name,
				    column->type == SQL_INTEGER ? "INTEGER" : "TEXT",
				    column[1].name ? ", " : "); ");
	sqlite3_str_appendf(sql, "INSERT INTO plain.%s SELECT ", table->name);
	for (const struct sql_column *column = table->columns; column->name; column++)
		sqlite3_str_appendf(sql, "%s%s",
				    holds_arguments(column) && !with_args ? "NULL" : column->name,
				    column[1].name ? ", " : "");
	sqlite3_str_appendf(sql, " FROM main.%s", table->name);
	return run(db, sql);
}

// In place of the function wall_time().
static int copy_clocks(sqlite3 *db, const struct model *model)
{
	int code =
		DATABASE_RUN(db, NULL, "CREATE TABLE plain.clocks (time INTEGER, wall_ns INTEGER)");
	for (size_t i = 1; i < model->clocks.count && !code; i++)
		code = DATABASE_RUN(db, NULL, "INSERT INTO plain.clocks VALUES (?, ?)",
				    model->clocks.items[i].time, model->clocks.items[i].wall_ns);
	return code;
}

// The file loses its name at once, so nothing is left behind however the export ends.
static int attach(sqlite3 *db, struct scratch *scratch)
{
	sqlite3_set_authorizer(db, NULL, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 0, NULL); // It would keep the journal on.
	sqlite3_str *sql = sqlite3_str_new(db);
	sqlite3_str_appendf(
		sql,
		"ATTACH %Q AS plain; PRAGMA plain.page_size = 16384;"
		"PRAGMA plain.journal_mode = OFF; PRAGMA plain.synchronous = OFF; BEGIN",
		scratch->path);
	int code = run(db, sql);
	scratch_deinit(scratch);
	return code;
}

static int fill(sqlite3 *db, const struct export_job *job)
{
	int code = copy_clocks(db, recording_model(job->recording));
	for (const struct sql_table *table = sql_tables; table->name && !code; table++)
		code = copy_table(db, table, job->options.with_args);
	return code ?: DATABASE_RUN(db, NULL, "COMMIT");
}

// SQLite cannot write to a pipe, so the database is made in a scratch file.
static int write_sqlite(const struct export_job *job, FILE *out, struct error *err)
{
	AUTO(database_cleanup) sqlite3 *db = NULL;
	AUTO(scratch_deinit) struct scratch scratch = { 0 };
	int result = sql_open(job->recording, job->selection, &db, err)
			     ?: scratch_init(&scratch, "export.db", err);
	if (result < 0)
		return result;
	AUTO_CLOSE int fd = open(scratch.path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
	if (fd < 0)
		return error_errno(err, "cannot create %s", scratch.path);
	int code = attach(db, &scratch) ?: fill(db, job);
	if (code)
		return error_set(err, -EIO, "cannot build the database %s: %s%s", scratch.path,
				 sqlite3_errmsg(db),
				 code == SQLITE_FULL ? "\n  name a larger place with TMPDIR" : "");

	char buffer[64 * KIB];
	ssize_t size;
	while ((size = read(fd, buffer, sizeof(buffer))) > 0 && !ferror(out))
		fwrite(buffer, 1, (size_t)size, out);
	return size < 0 ? error_errno(err, "cannot read %s", scratch.path) : 0;
}

const struct export_format sqlite_format = {
	.name = "sqlite",
	.is_binary = true,
	.write_recording = write_sqlite,
};

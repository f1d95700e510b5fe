#include <string.h>

#include "client/profctl/input.h"
#include "client/store/sql.h"
#include "client/text/rows.h"
#include "client/text/terminal.h"

static bool json, csv;

static enum rows_format chosen_format(void)
{
	return json ? ROWS_JSON : csv ? ROWS_CSV : ROWS_TABLE;
}

static void print_schema_text(void)
{
	for (const struct sql_table *table = sql_tables; table->name; table++) {
		printf("%s: %s\n", table->name, table->description);
		int width = 0;
		for (const struct sql_column *column = table->columns; column->name; column++) {
			if (width + (int)strlen(column->name) + 2 > TERMINAL_COLUMNS)
				width = !putchar('\n');
			width += printf("%s%s%s", width ? " " : "    ", column->name,
					column[1].name ? "," : "\n");
		}
	}
	puts("\nTimes are nanoseconds of the monotonic clock; wall_time(ns) gives the date and time.");
}

static int print_schema(struct error *err)
{
	if (chosen_format() == ROWS_TABLE) {
		print_schema_text();
		return 0;
	}
	static const char *const names[] = { "table", "column", "type" };
	AUTO(rows_deinit) struct rows rows = { stdout, chosen_format(), names, ARRAY_SIZE(names) };
	int result = 0;
	for (const struct sql_table *table = sql_tables; table->name; table++) {
		for (const struct sql_column *column = table->columns; column->name && !result;
		     column++) {
			const char *type = column->type == SQL_INTEGER ? "INTEGER" : "TEXT";
			struct value row[] = { TEXT_VALUE(table->name), TEXT_VALUE(column->name),
					       TEXT_VALUE(type) };
			result = rows_add(&rows, row, err);
		}
	}
	return result ?: rows_finish(&rows, err);
}

static int sql_error(sqlite3 *db, struct error *err)
{
	const char *message = sqlite3_errmsg(db);
	if (sqlite3_errcode(db) == SQLITE_IOERR)
		return error_set(err, -EIO, "%s", message);
	if (sqlite3_errcode(db) == SQLITE_AUTH)
		return error_set(err, -EPERM,
				 "a query cannot open or write files\n"
				 "  for plain tables, use profctl export --format sqlite");
	return error_set(err, -EINVAL, "in the SQL: %s%s", message,
			 strstr(message, "no such") ? "\n  without SQL, query lists the tables"
						    : "");
}

static struct value value_of(sqlite3_stmt *statement, int column)
{
	switch (sqlite3_column_type(statement, column)) {
	case SQLITE_NULL:
		return NULL_VALUE;
	case SQLITE_INTEGER:
		return INTEGER_VALUE(sqlite3_column_int64(statement, column));
	case SQLITE_FLOAT:
		return REAL_VALUE(sqlite3_column_double(statement, column));
	default:
		return TEXT_VALUE((const char *)sqlite3_column_text(statement, column) ?: "");
	}
}

static int run_statement(sqlite3_stmt *statement, struct error *err)
{
	// The first step can prepare the statement anew, and with it the names.
	int code = sqlite3_step(statement), count = sqlite3_column_count(statement);
	AUTO_FREE const char **names = calloc((size_t)count + 1, sizeof(*names));
	AUTO_FREE struct value *values = calloc((size_t)count + 1, sizeof(*values));
	if (!names || !values)
		return error_no_memory(err);
	for (int i = 0; i < count; i++)
		names[i] = sqlite3_column_name(statement, i) ?: "";

	AUTO(rows_deinit) struct rows rows = { stdout, chosen_format(), names, (size_t)count };
	for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
		for (int i = 0; i < count; i++)
			values[i] = value_of(statement, i);
		int result = rows_add(&rows, values, err);
		if (result < 0)
			return result;
	}
	if (code != SQLITE_DONE)
		return sql_error(sqlite3_db_handle(statement), err);
	return count ? rows_finish(&rows, err) : 0;
}

static int run_query(const struct invocation *invocation, struct error *err)
{
	if (json && csv)
		return error_usage(err, "--json and --csv do not go together");
	const char *name = invocation_argument(invocation, 0),
		   *sql = invocation_argument(invocation, 1);
	// A lone argument that is plainly SQL asks about the default file.
	if (!sql && name && strpbrk(name, " \n") && access(name, F_OK) < 0 &&
	    strcasestr(name, "select"))
		sql = TAKE_PTR(name);

	AUTO(recording_cleanup) struct recording *recording = NULL;
	struct selection selection;
	int result = input_open(invocation, name, &recording, &selection, err);
	if (result < 0 || !sql)
		return result ?: print_schema(err);
	AUTO(database_cleanup) sqlite3 *db = NULL;
	result = sql_open(recording, &selection, &db, err);
	while (result == 0 && *sql) {
		AUTO(statement_cleanup) sqlite3_stmt *statement = NULL;
		if (sqlite3_prepare_v2(db, sql, -1, &statement, &sql))
			return sql_error(db, err);
		result = statement ? run_statement(statement, err) : 0;
	}
	return result;
}

const struct command query_command = {
	.name = "query",
	.summary = "ask a recording in SQL",
	.synopsis = "[FILE] [SQL] [OPTIONS]",
	.description =
		"Runs SQLite statements on a recording's tables. Without SQL, it lists them. The file is\n"
		"only read: tables and views that you create last until the command ends.\n",
	.examples =
		"profctl query profile.db\n"
		"profctl query profile.db 'SELECT name, run_ns FROM thread_stats ORDER BY 2 DESC LIMIT 5'\n"
		"profctl query flight --since -1m --min 10ms --csv 'SELECT wall_time(start_time), * FROM waits'\n",
	.max_arguments = 2,
	.takes = TAKES_SELECTION,
	.options =
		(const struct command_option[]){
			{ "json", 0, OPTION_FLAG, &json, NULL, "print an array of objects" },
			{ "csv", 0, OPTION_FLAG, &csv, NULL, "print CSV" },
			{ 0 },
		},
	.run = run_query,
};

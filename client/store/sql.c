// The virtual tables. A table is streamed from the blocks that its constraints leave. One that is
// searched again and again, as the inner table of a join is, gets read into memory and sorted.
#include <math.h>
#include <string.h>

#include "client/model/stack_text.h"
#include "client/store/columns.h"
#include "client/store/sql_scan.h"
#include "client/text/units.h"

#define SCANS_BEFORE_CACHING 3
#define FOLDED_MAX_BYTES (64 * MIB)
#define NO_KEY SQL_COLUMNS_MAX

struct connection {
	struct recording *recording;
	const struct selection *selection;
	struct id_map folded; // text by stack
	size_t folded_bytes;
	text_buffer text;
};

// A cached row, in the order of one column and then of the first.
struct sorted_row {
	int64_t key, first;
	size_t row;
};

struct table {
	sqlite3_vtab base;
	struct connection *connection;
	const struct sql_table *description;
	size_t width, scans;
	bool cached;
	cell_list cells;
	struct sorted_row *sorted[NO_KEY + 1];
};

struct bounds {
	size_t key_column; // or NO_KEY
	int64_t key;
	int64_t first_low, first_high; // of the first column
	int64_t since, until;
};

struct table_cursor {
	sqlite3_vtab_cursor base;
	struct sql_scan scan;
	const struct sorted_row *sorted; // NULL while streaming
	size_t at, end;
	const int64_t *row;
};

static int connect_table(sqlite3 *db, void *connection, int argc, const char *const *argv,
			 sqlite3_vtab **table_ret, char **message_ret)
{
	const struct sql_table *description = sql_tables;
	while (description->name && strcmp(description->name, argv[2]) != 0)
		description++;
	if (!description->name)
		return SQLITE_ERROR;
	sqlite3_str *declaration = sqlite3_str_new(db);
	size_t width = 0;
	for (const struct sql_column *column = description->columns; column->name; column++)
		sqlite3_str_appendf(declaration, "%s\"%w\" %s", width++ ? ", " : "CREATE TABLE x(",
				    column->name, column->type == SQL_INTEGER ? "INTEGER" : "TEXT");
	sqlite3_str_appendall(declaration, ")");
	char *sql = sqlite3_str_finish(declaration);
	int code = sql ? sqlite3_declare_vtab(db, sql) : SQLITE_NOMEM;
	sqlite3_free(sql);
	struct table *table = code ? NULL : malloc(sizeof(*table));
	if (!table)
		return code ?: SQLITE_NOMEM;
	*table = (struct table){ .connection = connection, description, width };
	*table_ret = &table->base;
	return SQLITE_OK;
}

static int disconnect_table(sqlite3_vtab *base)
{
	struct table *table = (struct table *)base;
	for (size_t i = 0; i <= NO_KEY; i++)
		free(table->sorted[i]);
	free(table->cells.items);
	free(table);
	return SQLITE_OK;
}

static char relation_of(unsigned char operation)
{
	if (operation == SQLITE_INDEX_CONSTRAINT_GT || operation == SQLITE_INDEX_CONSTRAINT_GE)
		return '>';
	if (operation == SQLITE_INDEX_CONSTRAINT_LT || operation == SQLITE_INDEX_CONSTRAINT_LE)
		return '<';
	return operation == SQLITE_INDEX_CONSTRAINT_EQ ? '=' : 0;
}

// The plan has a column's letter and an operator for each argument. SQLite checks every row too.
static int choose_plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
	const struct sql_table *description = ((struct table *)base)->description;
	char plan[64] = "";
	size_t used = 0;
	double rows = description->source->all ? 1e3 : 1e6;
	for (int i = 0; i < info->nConstraint && used + 2 < sizeof(plan); i++) {
		const struct sqlite3_index_constraint *constraint = &info->aConstraint[i];
		char relation = relation_of(constraint->op);
		if (!constraint->usable || constraint->iColumn < 0 || !relation)
			continue;
		const struct sql_column *column = &description->columns[constraint->iColumn];
		if (column->type != SQL_INTEGER ||
		    (relation != '=' && !(column->bounds & (SQL_SINCE | SQL_UNTIL))))
			continue;
		plan[used++] = (char)('a' + constraint->iColumn);
		plan[used++] = relation;
		info->aConstraintUsage[i].argvIndex = (int)used / 2;
		rows /= relation == '=' ? 200 : 4;
	}
	info->estimatedCost = rows + 10;
	info->estimatedRows = (int64_t)rows + 1;
	info->orderByConsumed = description->source->event && info->nOrderBy == 1 &&
				description->columns->bounds & SQL_UNTIL &&
				info->aOrderBy->iColumn == 0 && !info->aOrderBy->desc;
	info->needToFreeIdxStr = true;
	return (info->idxStr = sqlite3_mprintf("%s", plan)) ? SQLITE_OK : SQLITE_NOMEM;
}

static void narrow(struct bounds *bounds, const struct sql_table *description, size_t column,
		   char relation, int64_t value)
{
	// The margin keeps a wait that the scan's own range clips from passing for a match.
	uint32_t allowed = description->columns[column].bounds;
	if (relation != '<' && allowed & SQL_SINCE)
		bounds->since = MAX(bounds->since, value - 1);
	if (relation != '>' && allowed & SQL_UNTIL)
		bounds->until = MIN(bounds->until, value + 1);
	if (column == 0 && relation != '<')
		bounds->first_low = MAX(bounds->first_low, value);
	if (column == 0 && relation != '>')
		bounds->first_high = MIN(bounds->first_high, value);
	if (column && relation == '=' && (bounds->key_column == NO_KEY || allowed & SQL_TID)) {
		bounds->key_column = column;
		bounds->key = value;
	}
}

static struct bounds bounds_of(const struct table *table, const char *plan, sqlite3_value **values)
{
	const struct selection *selection = table->connection->selection;
	struct bounds bounds = {
		NO_KEY, 0, INT64_MIN, INT64_MAX, selection->since, selection->until
	};
	for (; *plan; plan += 2, values++) {
		int type = sqlite3_value_type(*values);
		double real = type == SQLITE_FLOAT || type == SQLITE_INTEGER
				      ? sqlite3_value_double(*values)
				      : INFINITY;
		if (type == SQLITE_NULL)
			bounds.first_high = bounds.until = INT64_MIN;
		if (!(fabs(real) < (double)TIME_LIMIT))
			continue;
		int64_t value = type == SQLITE_INTEGER ? sqlite3_value_int64(*values)
				: plan[1] == '<'       ? (int64_t)ceil(real)
						       : (int64_t)floor(real);
		narrow(&bounds, table->description, (size_t)(plan[0] - 'a'), plan[1], value);
	}
	return bounds;
}

static int fail(struct table *table, const struct error *err)
{
	sqlite3_free(table->base.zErrMsg);
	table->base.zErrMsg = sqlite3_mprintf("%s", err->message);
	return SQLITE_IOERR;
}

static struct sql_scan scan_of(const struct table *table)
{
	struct recording *recording = table->connection->recording;
	return (struct sql_scan){ recording, recording_model(recording), table->description->source,
				  *table->connection->selection };
}

static int fill_cache(struct table *table, struct error *err)
{
	AUTO(sql_scan_deinit) struct sql_scan scan = scan_of(table);
	int result = sql_scan_begin(&scan, NULL, err);
	while (result == 0 && !scan.ended)
		result = sql_scan_more(&scan, err);
	table->cached = result == 0;
	if (table->cached)
		table->cells = TAKE(scan.cells, (cell_list){ 0 });
	return result;
}

static int compare_rows(const void *left, const void *right)
{
	const struct sorted_row *a = left, *b = right;
	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	return (a->row > b->row) - (a->row < b->row);
}

static const struct sorted_row *sorted_by(struct table *table, size_t column)
{
	size_t count = table->cells.count / table->width;
	if (table->sorted[column])
		return table->sorted[column];
	struct sorted_row *sorted = table->sorted[column] = calloc(count + 1, sizeof(*sorted));
	must(sorted ? 0 : -ENOMEM);
	for (size_t row = 0; row < count; row++) {
		const int64_t *cells = table->cells.items + row * table->width;
		sorted[row] =
			(struct sorted_row){ column == NO_KEY ? 0 : cells[column], *cells, row };
	}
	qsort(sorted, count, sizeof(*sorted), compare_rows);
	return sorted;
}

static size_t count_before(const struct sorted_row *sorted, size_t count, struct sorted_row wanted)
{
	size_t low = 0;
	while (low < count) {
		size_t middle = low + (count - low) / 2;
		if (compare_rows(&sorted[middle], &wanted) < 0)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

static int settle(struct table_cursor *cursor)
{
	struct table *table = (struct table *)cursor->base.pVtab;
	struct sql_scan *scan = &cursor->scan;
	while (cursor->at >= cursor->end && !scan->ended) {
		struct error err;
		scan->cells.count = cursor->at = 0;
		if (sql_scan_more(scan, &err) < 0)
			return fail(table, &err);
		cursor->end = scan->cells.count / table->width;
	}
	if (cursor->at >= cursor->end)
		cursor->row = NULL;
	else if (cursor->sorted)
		cursor->row = table->cells.items + cursor->sorted[cursor->at].row * table->width;
	else
		cursor->row = scan->cells.items + cursor->at * table->width;
	return SQLITE_OK;
}

static int start_cursor(sqlite3_vtab_cursor *base, int unused, const char *plan, int argc,
			sqlite3_value **values)
{
	struct table_cursor *cursor = (struct table_cursor *)base;
	struct table *table = (struct table *)base->pVtab;
	struct bounds bounds = bounds_of(table, plan, values);
	struct error err;
	sql_scan_deinit(&cursor->scan);
	*cursor = (struct table_cursor){ *base, cursor->scan };

	if (!table->cached &&
	    (table->description->source->all || ++table->scans > SCANS_BEFORE_CACHING) &&
	    fill_cache(table, &err) < 0)
		return fail(table, &err);
	if (table->cached) {
		size_t count = table->cells.count / table->width;
		cursor->sorted = sorted_by(table, bounds.key_column);
		cursor->at = count_before(cursor->sorted, count,
					  (struct sorted_row){ bounds.key, bounds.first_low, 0 });
		cursor->end = count_before(
			cursor->sorted, count,
			(struct sorted_row){ bounds.key, bounds.first_high, SIZE_MAX });
		return settle(cursor);
	}

	cursor->scan = scan_of(table);
	cursor->scan.selection.since = bounds.since;
	cursor->scan.selection.until = bounds.until;
	int32_t tid = (int32_t)bounds.key;
	bool by_tid = bounds.key_column != NO_KEY &&
		      table->description->columns[bounds.key_column].bounds & SQL_TID;
	return sql_scan_begin(&cursor->scan, by_tid ? &tid : NULL, &err) < 0 ? fail(table, &err)
									     : settle(cursor);
}

static int open_cursor(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor_ret)
{
	struct table_cursor *cursor = calloc(1, sizeof(*cursor));
	*cursor_ret = (sqlite3_vtab_cursor *)cursor;
	return cursor ? SQLITE_OK : SQLITE_NOMEM;
}

static int close_cursor(sqlite3_vtab_cursor *base)
{
	sql_scan_deinit(&((struct table_cursor *)base)->scan);
	free(base);
	return SQLITE_OK;
}

static int advance_cursor(sqlite3_vtab_cursor *base)
{
	((struct table_cursor *)base)->at++;
	return settle((struct table_cursor *)base);
}

static int cursor_is_at_end(sqlite3_vtab_cursor *base)
{
	return !((struct table_cursor *)base)->row;
}

static void forget_folded(struct connection *connection)
{
	id_map_free_all(&connection->folded);
	connection->folded_bytes = 0;
}

static const char *folded_text(struct connection *connection, uint32_t stack)
{
	char *text = id_map_get(&connection->folded, stack);
	if (text)
		return text;
	if (connection->folded_bytes > FOLDED_MAX_BYTES)
		forget_folded(connection);
	must(stack_fold(recording_model(connection->recording), stack, &connection->text));
	text = strdup(connection->text.items);
	must(text ? id_map_set(&connection->folded, stack, text) : -ENOMEM);
	connection->folded_bytes += connection->text.count;
	return text;
}

static void give_wait_object(sqlite3_context *context, const struct wait_object *object)
{
	if (*object->name)
		sqlite3_result_text(context, object->name, -1, SQLITE_STATIC);
	else if (object->address)
		sqlite3_result_text(context, sqlite3_mprintf("0x%llx", (long long)object->address),
				    -1, sqlite3_free);
}

static int give_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
	struct table *table = (struct table *)base->pVtab;
	struct connection *connection = table->connection;
	int64_t cell = ((struct table_cursor *)base)->row[column];
	enum sql_type type = table->description->columns[column].type;
	if (cell == SQL_NULL)
		sqlite3_result_null(context);
	else if (type == SQL_INTEGER)
		sqlite3_result_int64(context, cell);
	else if (type == SQL_TEXT)
		sqlite3_result_text(context, (const char *)(uintptr_t)cell, -1, SQLITE_STATIC);
	else if (type == SQL_STACK)
		sqlite3_result_text(context, folded_text(connection, (uint32_t)cell), -1,
				    SQLITE_TRANSIENT);
	else
		give_wait_object(context,
				 &recording_model(connection->recording)->wait_objects.items[cell]);
	return SQLITE_OK;
}

// For "a OR b", SQLite scans twice and drops rows whose ids it has seen. Rows have no lasting
// number, so the id is a hash of the cells.
static int give_row_id(sqlite3_vtab_cursor *base, sqlite3_int64 *id_ret)
{
	const struct table_cursor *cursor = (struct table_cursor *)base;
	uint64_t hash = 0;
	for (size_t i = 0; i < ((struct table *)base->pVtab)->width; i++)
		hash = id_mix(hash, (uint64_t)cursor->row[i]);
	*id_ret = (sqlite3_int64)(hash >> 1);
	return SQLITE_OK;
}

// A function of its own, so that the module is not also a table.
static int create_table(sqlite3 *db, void *connection, int argc, const char *const *argv,
			sqlite3_vtab **table_ret, char **message_ret)
{
	return connect_table(db, connection, argc, argv, table_ret, message_ret);
}

static const sqlite3_module module = {
	.xCreate = create_table,
	.xConnect = connect_table,
	.xBestIndex = choose_plan,
	.xDisconnect = disconnect_table,
	.xDestroy = disconnect_table,
	.xOpen = open_cursor,
	.xClose = close_cursor,
	.xFilter = start_cursor,
	.xNext = advance_cursor,
	.xEof = cursor_is_at_end,
	.xColumn = give_column,
	.xRowid = give_row_id,
};

static void wall_time(sqlite3_context *context, int argc, sqlite3_value **values)
{
	if (sqlite3_value_type(*values) == SQLITE_NULL)
		return;
	int64_t wall_ns = model_wall_time(sqlite3_user_data(context), sqlite3_value_int64(*values));
	sqlite3_result_text(context, units_rfc3339(wall_ns).text, -1, SQLITE_TRANSIENT);
}

static void destroy_connection(void *argument)
{
	struct connection *connection = argument;
	forget_folded(connection);
	free(connection->text.items);
	free(connection);
}

// VACUUM INTO attaches its file too.
static int deny_files(void *unused, int action, const char *first, const char *second,
		      const char *database, const char *trigger)
{
	bool sets_directory = action == SQLITE_PRAGMA && strcasestr(first, "directory");
	return action == SQLITE_ATTACH || sets_directory ? SQLITE_DENY : SQLITE_OK;
}

int sql_open(struct recording *recording, const struct selection *selection, sqlite3 **db_ret,
	     struct error *err)
{
	AUTO(database_cleanup) sqlite3 *db = NULL;
	int code =
		sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
	struct connection *connection = code ? NULL : malloc(sizeof(*connection));
	if (!connection)
		return error_no_memory(err);
	*connection = (struct connection){ recording, selection };
	code = sqlite3_create_module_v2(db, "recorded", &module, connection, destroy_connection)
		       ?: sqlite3_create_function(
				  db, "wall_time", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC,
				  (void *)recording_model(recording), wall_time, NULL, NULL);
	for (const struct sql_table *table = sql_tables; table->name && !code; table++) {
		char sql[100];
		snprintf(sql, sizeof(sql), "CREATE VIRTUAL TABLE %s USING recorded", table->name);
		code = DATABASE_RUN(db, NULL, sql);
	}
	if (code)
		return error_set(err, -EIO, "cannot set up SQL: %s", sqlite3_errmsg(db));
	sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL);
	sqlite3_set_authorizer(db, deny_files, NULL);
	*db_ret = TAKE_PTR(db);
	return 0;
}

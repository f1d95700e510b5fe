// Shows a recording as SQL tables, in a database in memory from which no statement reaches a file.
#pragma once

#include "client/model/selection.h"
#include "client/store/database.h"
#include "client/store/recording.h"

#define SQL_COLUMNS_MAX 24

enum sql_type {
	SQL_INTEGER,
	SQL_TEXT,
	SQL_STACK, // folded text
	SQL_WAIT_OBJECT, // text: its name, or else its address
};

// What a constraint on a column lets a scan skip.
enum {
	SQL_SINCE = 0x1, // With a lower bound, it can start there.
	SQL_UNTIL = 0x2,
	SQL_TID = 0x4,
};

struct sql_column {
	const char *name; // NULL ends a list
	enum sql_type type;
	uint32_t bounds;
};

struct sql_table {
	const char *name; // NULL ends a list
	const char *description;
	const struct sql_column *columns;
	const struct sql_source *source;
};

extern const struct sql_table sql_tables[];

// The recording, whose range is loaded, and the selection outlive the database.
// It has the function wall_time(ns). Close it with sqlite3_close_v2().
int sql_open(struct recording *recording, const struct selection *selection, sqlite3 **db_ret,
	     struct error *err);

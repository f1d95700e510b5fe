// Talks to ClickHouse over HTTP. A connection belongs to one thread at a time.
//
// A call gives -EAGAIN when trying again can help, -ENOENT when the database or a table is missing,
// and another code when someone has to act.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "client/fleet/row_binary.h"

struct clickhouse_options {
	const char *url;
	const char *database; // NULL for the usual one
	const char *user; // NULL for $CLICKHOUSE_USER
	const char *password_file; // NULL for $CLICKHOUSE_PASSWORD
	const char *ca_file; // NULL for the system's authorities
};

struct clickhouse {
	const char *url, *database;
	byte_buffer answer; // to the last statement
	int exception; // ClickHouse's own code for the last failure; else 0
	atomic_bool gives_up; // any thread may set this, to end a call within a second

	void *curl;
	char *problem;
	struct curl_slist *gzip_header;
	struct libdeflate_compressor *compressor;
};

// Checks the options, and contacts nobody. -EINVAL is the user's mistake.
int clickhouse_init(struct clickhouse *server, const struct clickhouse_options *options,
		    struct error *err);
void clickhouse_deinit(struct clickhouse *server); // Accepts a zeroed one.

int clickhouse_run(struct clickhouse *server, const char *statement, struct error *err);
// Returns once every shard has stored its rows.
int clickhouse_insert(struct clickhouse *server, const char *table, const byte_buffer *rows,
		      struct error *err);

static inline struct cursor clickhouse_answer(const struct clickhouse *server)
{
	return cursor_over(server->answer.items, server->answer.count);
}

// For an answer that has been read to its end.
int clickhouse_check_answer(const struct clickhouse *server, const struct cursor *answer,
			    struct error *err);

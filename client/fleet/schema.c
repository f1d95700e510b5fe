#include "client/fleet/schema.h"

#include <time.h>

#include "base/cleanup.h"
#include "client/fleet/sql_text.h"

#define LOGICAL_ERROR 49
#define NOT_CONFIGURED 139
#define LOCAL "_local"

// A row that is sent again replaces itself. Readers ask for FINAL, so they never see it twice.
static const struct table {
	const char *name, *columns, *version, *layout, *sharding;
} tables[] = {
	{ "profiles",
	  "time DateTime('UTC'), id UInt64, covered_ns UInt64, host String, labels Array(String), "
	  "command String, cgroup String, args String, "
	  "cpus UInt32, lost_events UInt64, dropped_batches UInt64, sample_ns UInt64, samples UInt64, "
	  "run_ns UInt64, runnable_ns UInt64, blocked_ns UInt64, runq_max_ns UInt64, "
	  "io_bytes UInt64, io_max_ns UInt64, "
	  "runq Nested(below_ns UInt64, count UInt64), io Nested(below_ns UInt64, count UInt64), "
	  "cpu Nested(stack UInt64, samples UInt64), offcpu Nested(stack UInt64, waits UInt64, ns UInt64)",
	  "covered_ns", "PARTITION BY toDate(time) ORDER BY (time, id)", "cityHash64(host)" },
	{ "stacks", "day Date, id UInt64, frames String", "", "PARTITION BY day ORDER BY id",
	  "id" },
};

struct day_text day_text(int64_t day)
{
	struct day_text result = { "" };
	struct tm fields;
	if (gmtime_r(&(time_t){ day * SECONDS_PER_DAY }, &fields))
		strftime(result.text, sizeof(result.text), "%F", &fields);
	return result;
}

int schema_read(struct clickhouse *server, struct schema *schema_ret, struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT toUInt32(version), cluster FROM `%s`.schema_version FORMAT RowBinary",
		server->database);
	int result = clickhouse_run(server, sql.items, err);
	if (result == -ENOENT)
		return error_set(
			err, result,
			"%s has no profiles in the database %s\n  send some with profctl push",
			server->url, server->database);
	struct cursor answer = clickhouse_answer(server);
	uint32_t version = cursor_uint(&answer, sizeof(version));
	struct span cluster = take_string(&answer);
	if ((result = result ?: clickhouse_check_answer(server, &answer, err)) < 0)
		return result;
	if (version != SCHEMA_VERSION)
		return error_set(
			err, -EPROTO,
			"the database %s at %s has schema version %u, and this profctl knows version %d\n"
			"  upgrade profctl, or name another database with --database",
			server->database, server->url, version, SCHEMA_VERSION);
	*schema_ret = (struct schema){ 0 };
	snprintf(schema_ret->cluster, sizeof(schema_ret->cluster), "%.*s",
		 (int)MIN(length_of(cluster), 127), cluster.start);
	return !*schema_ret->cluster || sql_is_plain_name(schema_ret->cluster)
		       ? 0
		       : error_set(err, -EPROTO, "%s.schema_version names no valid cluster",
				   server->database);
}

// Runs "HEAD ON CLUSTER name TAIL". Without ZooKeeper, each server must be told by itself.
static int change(struct clickhouse *server, struct schema *schema, text_buffer *head,
		  const char *tail, struct error *err)
{
	size_t head_length = head->count;
	int result = 0;
	if (*schema->cluster && !schema->changed_one_server) {
		sql_add(head, " ON CLUSTER `%s` %s", schema->cluster, tail);
		result = clickhouse_run(server, head->items, err);
		schema->changed_one_server = server->exception == NOT_CONFIGURED ||
					     (server->exception == LOGICAL_ERROR &&
					      strstr(err->message, "DDL background thread"));
	}
	if (!*schema->cluster || schema->changed_one_server) {
		head->count = head_length;
		sql_add(head, " %s", tail);
		result = clickhouse_run(server, head->items, err);
	}
	head->count = 0;
	return result;
}

static int count_rows(struct clickhouse *server, const char *source, uint64_t *count_ret,
		      struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT count() FROM %s FORMAT RowBinary", source);
	int result = clickhouse_run(server, sql.items, err);
	struct cursor answer = clickhouse_answer(server);
	*count_ret = cursor_uint(&answer, sizeof(*count_ret));
	return result;
}

static int check_cluster(struct clickhouse *server, const char *cluster, bool *is_replicated_ret,
			 struct error *err)
{
	AUTO(array_cleanup) text_buffer source = { 0 };
	sql_add(&source, "system.clusters WHERE cluster = '%s'", cluster);
	uint64_t servers = 0, macros = 0;
	int result =
		count_rows(server, source.items, &servers, err)
			?: count_rows(server, "system.macros WHERE macro IN ('shard', 'replica')",
				      &macros, err);
	*is_replicated_ret = macros == 2;
	if (result == 0 && !servers)
		return error_set(err, -EINVAL, "%s knows no cluster named %s", server->url,
				 cluster);
	return result;
}

static int create_table(struct clickhouse *server, struct schema *schema, const struct table *table,
			bool is_replicated, struct error *err)
{
	const char *database = server->database;
	AUTO(array_cleanup) text_buffer head = { 0 };
	AUTO(array_cleanup) text_buffer tail = { 0 };
	sql_add(&head, "CREATE TABLE IF NOT EXISTS `%s`.%s%s", database, table->name,
		*schema->cluster ? LOCAL : "");
	sql_add(&tail, "(%s) ENGINE = ", table->columns);
	if (is_replicated)
		sql_add(&tail,
			"ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/%s/%s', '{replica}'%s",
			database, table->name, *table->version ? ", " : "");
	else
		sql_add(&tail, "ReplacingMergeTree(");
	sql_add(&tail, "%s) %s SETTINGS index_granularity = 1024", table->version, table->layout);
	int result = change(server, schema, &head, tail.items, err);
	if (result < 0 || !*schema->cluster)
		return result;

	tail.count = 0;
	sql_add(&head, "CREATE TABLE IF NOT EXISTS `%s`.%s", database, table->name);
	sql_add(&tail, "(%s) ENGINE = Distributed('%s', '%s', '%s" LOCAL "', %s)", table->columns,
		schema->cluster, database, table->name, table->sharding);
	return change(server, schema, &head, tail.items, err);
}

// The version comes last, so that a schema which is cut short is finished by the next push.
static int create(struct clickhouse *server, struct schema *schema, struct error *err)
{
	bool is_replicated = false;
	int result =
		*schema->cluster ? check_cluster(server, schema->cluster, &is_replicated, err) : 0;
	AUTO(array_cleanup) text_buffer head = { 0 };
	sql_add(&head, "CREATE DATABASE IF NOT EXISTS `%s`", server->database);
	result = result ?: change(server, schema, &head, "", err);
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		result = result ?: create_table(server, schema, &tables[i], is_replicated, err);

	AUTO(array_cleanup) text_buffer tail = { 0 };
	sql_add(&head, "CREATE VIEW IF NOT EXISTS `%s`.schema_version", server->database);
	sql_add(&tail, "AS SELECT %d AS version, '%s' AS cluster", SCHEMA_VERSION, schema->cluster);
	return result ?: change(server, schema, &head, tail.items, err);
}

int schema_ensure(struct clickhouse *server, const char *cluster, struct schema *schema_ret,
		  struct error *err)
{
	int result = schema_read(server, schema_ret, err);
	if (result == 0 && cluster && strcmp(cluster, schema_ret->cluster) != 0)
		return error_set(
			err, -EPROTO,
			"the database %s at %s was not made for the cluster %s\n  name another with --database",
			server->database, server->url, cluster);
	if (result != -ENOENT)
		return result;
	*schema_ret = (struct schema){ 0 };
	snprintf(schema_ret->cluster, sizeof(schema_ret->cluster), "%s", cluster ?: "");
	return create(server, schema_ret, err);
}

int schema_expire(struct clickhouse *server, struct schema *schema, int64_t first_kept,
		  struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql,
		"SELECT DISTINCT day FROM (SELECT DISTINCT toDate(time) AS day FROM `%s`.profiles UNION ALL "
		"SELECT DISTINCT day FROM `%s`.stacks) WHERE day < '%s' ORDER BY day FORMAT RowBinary",
		server->database, server->database, day_text(MAX(first_kept, 1)).text);
	int result = clickhouse_run(server, sql.items, err);
	if (result < 0)
		return result;
	AUTO(array_cleanup) byte_buffer days = TAKE(server->answer, (byte_buffer){ 0 });
	struct cursor answer = cursor_over(days.items, days.count);
	sql.count = 0;
	while (result == 0 && answer.left >= sizeof(uint16_t)) {
		char tail[64];
		snprintf(tail, sizeof(tail), "DROP PARTITION '%s'",
			 day_text((int64_t)cursor_uint(&answer, sizeof(uint16_t))).text);
		for (size_t i = 0; i < ARRAY_SIZE(tables) && result == 0; i++) {
			sql_add(&sql, "ALTER TABLE `%s`.%s%s", server->database, tables[i].name,
				*schema->cluster ? LOCAL : "");
			result = change(server, schema, &sql, tail, err);
		}
	}
	return result ?: (int)(days.count / sizeof(uint16_t));
}

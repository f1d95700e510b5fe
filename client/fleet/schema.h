// The fleet's tables. docs/fleet.md describes their columns, and batch.c writes them.
#pragma once

#include "client/fleet/clickhouse.h"

#define SCHEMA_VERSION 1
#define SECONDS_PER_DAY 86400

struct schema {
	char cluster[128]; // "" on one server
	// The cluster has no ZooKeeper, so the last change was made on this server alone.
	bool changed_one_server;
};

// Gives -ENOENT if there is none, and refuses one of another version.
int schema_read(struct clickhouse *server, struct schema *schema_ret, struct error *err);

// Creates it unless it exists. `cluster` can be NULL.
int schema_ensure(struct clickhouse *server, const char *cluster, struct schema *schema_ret,
		  struct error *err);

// Drops the days (UTC, counted from 1970) before `first_kept`. Returns how many there were.
int schema_expire(struct clickhouse *server, struct schema *schema, int64_t first_kept,
		  struct error *err);

struct day_text {
	char text[16];
};

struct day_text day_text(int64_t day); // "2027-01-04"

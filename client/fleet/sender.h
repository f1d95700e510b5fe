// Delivers shipments. Sending one again, after any failure, changes no total.
#pragma once

#include "client/fleet/batch.h"
#include "client/fleet/schema.h"

// Shipments are combined up to this size: each insert makes a part, and ClickHouse wants few.
#define SHIPMENT_SIZE_WANTED (16 * MIB)

// The caller sets the first two members, and zeroes the rest.
struct sender {
	struct clickhouse *server;
	const char *cluster; // on which to create the schema; or NULL

	bool has_schema;
	struct id_map stored; // stacks whose text the server has, by day and id
	unsigned failures; // in a row
	struct error last_failure;
};

void sender_deinit(struct sender *sender);

// Fails as the calls of clickhouse.h do.
int sender_send(struct sender *sender, const struct shipment *shipment, struct error *err);

// How long to wait after a failure: it doubles up to a minute, at random so that hosts spread out.
int64_t sender_pause_ns(const struct sender *sender);

// Says on stderr that it will try again, unless it has just said so for the same reason.
void sender_complain(struct sender *sender, const struct error *failure);

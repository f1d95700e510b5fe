#include "client/fleet/sender.h"

#include <inttypes.h>

#include "base/clock.h"
#include "client/fleet/sql_text.h"
#include "client/text/terminal.h"

#define IDS_PER_QUERY 10000 // a statement can have 256 KiB
#define STORED_MAX 1000000
#define FIRST_PAUSE_NS (500 * NS_PER_MS)
#define LONGEST_PAUSE_NS (60 * NS_PER_S)

struct stack_row {
	uint64_t key, id;
	uint16_t day;
	const uint8_t *bytes;
	size_t size;
};

typedef KEYED(struct stack_row) stack_rows;

void sender_deinit(struct sender *sender)
{
	id_map_deinit(&sender->stored);
}

static uint64_t stack_key(uint16_t day, uint64_t id)
{
	return id_mix(id_mix(1, day), id);
}

static stack_rows rows_not_known_stored(const struct sender *sender, const byte_buffer *stacks)
{
	stack_rows rows = { 0 };
	struct cursor in = cursor_over(stacks->items, stacks->count);
	while (in.left && !in.failed) {
		struct stack_row row = { .bytes = in.next };
		row.day = cursor_uint(&in, 2);
		row.id = cursor_uint(&in, 8);
		take_string(&in);
		row.size = (size_t)(in.next - row.bytes);
		row.key = stack_key(row.day, row.id);
		if (!id_map_get_number(&sender->stored, row.key))
			*KEYED_AT(&rows, row.key) = row;
	}
	return rows;
}

// Asks about a run of rows of one day. Returns how many.
static int ask_about(struct sender *sender, const struct stack_row *rows, size_t count,
		     struct error *err)
{
	AUTO(array_cleanup) text_buffer sql = { 0 };
	sql_add(&sql, "SELECT id FROM `%s`.stacks WHERE day = '%s' AND id IN (",
		sender->server->database, day_text(rows->day).text);
	size_t asked = 0;
	for (; asked < MIN(count, IDS_PER_QUERY) && rows[asked].day == rows->day; asked++)
		sql_add(&sql, "%s%" PRIu64, asked ? "," : "", rows[asked].id);
	sql_add(&sql, ") FORMAT RowBinary");
	int result = clickhouse_run(sender->server, sql.items, err);
	struct cursor answer = clickhouse_answer(sender->server);
	while (result == 0 && answer.left >= sizeof(uint64_t))
		must(id_map_set_number(&sender->stored,
				       stack_key(rows->day, cursor_uint(&answer, 8)), 1));
	return result ?: (int)asked;
}

// Of all the hosts that have a stack, only the first of the day sends its text.
static int send_stacks(struct sender *sender, const byte_buffer *stacks, struct error *err)
{
	if (sender->stored.count > STORED_MAX)
		id_map_deinit(&sender->stored);
	AUTO(keyed_deinit) stack_rows rows = rows_not_known_stored(sender, stacks);
	for (size_t at = 0; at < rows.count;) {
		int asked = ask_about(sender, rows.items + at, rows.count - at, err);
		if (asked < 0)
			return asked;
		at += (size_t)asked;
	}
	AUTO(array_cleanup) byte_buffer missing = { 0 };
	ARRAY_FOREACH(&rows, row)
		if (!id_map_get_number(&sender->stored, row->key))
			put_bytes(&missing, row->bytes, row->size);
	int result = clickhouse_insert(sender->server, "stacks", &missing, err);
	for (size_t i = 0; result == 0 && i < rows.count; i++)
		must(id_map_set_number(&sender->stored, rows.items[i].key, 1));
	return result;
}

static int ensure_schema(struct sender *sender, struct error *err)
{
	struct schema schema;
	int result = schema_ensure(sender->server, sender->cluster, &schema, err);
	if (result == 0 && schema.changed_one_server)
		terminal_line(
			stderr,
			"profctl: the cluster has no ZooKeeper, so only this server got the tables; "
			"push once to each of the others");
	return result;
}

int sender_send(struct sender *sender, const struct shipment *shipment, struct error *err)
{
	int result = (sender->has_schema ? 0 : ensure_schema(sender, err))
			     ?: send_stacks(sender, &shipment->stacks, err);
	result = result ?: clickhouse_insert(sender->server, "profiles", &shipment->profiles, err);
	// The server that comes back can be another, or an empty one.
	sender->has_schema = result == 0;
	sender->failures = result == 0 ? 0 : sender->failures + 1;
	if (result < 0)
		id_map_deinit(&sender->stored);
	else
		*sender->last_failure.message = '\0';
	return result;
}

int64_t sender_pause_ns(const struct sender *sender)
{
	int64_t longest = MIN(FIRST_PAUSE_NS << MIN(sender->failures, 10), LONGEST_PAUSE_NS);
	return longest / 2 +
	       (int64_t)arc4random_uniform((uint32_t)(longest / 2 / NS_PER_US)) * NS_PER_US;
}

void sender_complain(struct sender *sender, const struct error *failure)
{
	// What follows the first colon can hold a time that differs with each try.
	const char *detail = strstr(failure->message, ": ");
	size_t length =
		detail ? (size_t)(detail - failure->message) : strcspn(failure->message, "\n");
	if (strncmp(failure->message, sender->last_failure.message, length) != 0)
		terminal_line(stderr, "profctl: %.*s; trying again",
			      (int)strcspn(failure->message, "\n"), failure->message);
	sender->last_failure = *failure;
}

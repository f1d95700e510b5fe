#include "client/symbols/jitdump.h"

#include <sys/stat.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/macros.h"

#define MAGIC 0x4a695444
#define FLAG_PROCESSOR_CLOCK 1

enum {
	RECORD_LOAD,
	RECORD_MOVE
};

struct file_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

struct record_header {
	uint32_t type, size;
	uint64_t time;
};

// Followed by the name and the code.
struct load {
	uint32_t pid, tid;
	uint64_t mapping, address, size, index;
};

struct move {
	uint32_t pid, tid;
	uint64_t mapping, old_address, address, size, index;
};

struct record {
	struct record_header header;
	union {
		struct load load;
		struct move move;
	};
};

void jitdump_init(struct jitdump *dump, int fd)
{
	*dump = (struct jitdump){ .fd = fd };
}

void jitdump_deinit(struct jitdump *dump)
{
	fd_cleanup(&dump->fd);
	code_history_deinit(&dump->history);
}

static bool read_file_header(struct jitdump *dump)
{
	struct file_header header;
	if (bytes_read_at(dump->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    header.magic != MAGIC || header.size < sizeof(header))
		return false;
	dump->read_size = header.size;
	dump->has_our_clock = !(header.flags & FLAG_PROCESSOR_CLOCK);
	return true;
}

static void add_record(struct jitdump *dump, const struct record *record, int64_t now)
{
	const size_t name_at = sizeof(struct record_header) + sizeof(struct load);
	const struct record_header *header = &record->header;
	bool has_time = dump->has_our_clock && header->time <= (uint64_t)now;
	struct code_span span = { .time = has_time ? (int64_t)header->time : now };
	uint64_t size = 0;
	if (header->type == RECORD_LOAD && header->size > name_at) {
		span.start = record->load.address;
		span.offset = (uint32_t)(dump->read_size + name_at);
		span.length = (uint32_t)MIN(header->size - name_at, SYMBOL_NAME_MAX);
		size = record->load.size;
	} else if (header->type == RECORD_MOVE && header->size >= sizeof(*record)) {
		int64_t until;
		const struct code_span *old = code_history_find(
			&dump->history, record->move.old_address, INT64_MAX, NULL, NULL, &until);
		if (!old)
			return;
		span.start = record->move.address;
		span.offset = old->offset;
		span.length = old->length;
		size = record->move.size;
	}
	span.size = (uint32_t)size;
	if (size && size <= UINT32_MAX)
		(void)code_history_add(&dump->history, span);
}

bool jitdump_read(struct jitdump *dump, int64_t now)
{
	struct stat status;
	if (fstat(dump->fd, &status) < 0 || (!dump->read_size && !read_file_header(dump)))
		return false;
	uint64_t file_size = MIN((uint64_t)status.st_size, JITDUMP_SIZE_MAX);
	size_t count_before = dump->history.spans.count;
	while (dump->read_size + sizeof(struct record_header) <= file_size) {
		struct record record = { 0 };
		bytes_read_at(dump->fd, &record, sizeof(record), dump->read_size);
		// The rest of a record may be yet to come.
		if (record.header.size < sizeof(record.header) ||
		    record.header.size > file_size - dump->read_size)
			break;
		add_record(dump, &record, now);
		dump->read_size += record.header.size;
	}
	return dump->history.spans.count > count_before;
}

bool jitdump_lookup(const struct jitdump *dump, uint64_t address, int64_t time,
		    struct answer *answer, int64_t *until_ret)
{
	const struct code_span *span =
		code_history_find(&dump->history, address, time, NULL, NULL, until_ret);
	if (!span)
		return false;
	AUTO(bytes_free) struct bytes name = bytes_allocate(span->length);
	bytes_read_at(dump->fd, name.data, name.size, span->offset);
	if (!bytes_string(&name, 0)[0])
		return false;
	answer_name_function(answer, bytes_string(&name, 0));
	answer->symbol.start = span->start;
	return true;
}

#include "client/store/row_codec.h"

#define BLOCK_TARGET_SIZE (8 * MIB)
#define TABLE_MAX_ROWS (1U << 26)
#define LOCATION_MAX_FRAMES 256

enum {
	COLUMN_TABLE,
	COLUMN_ID,
};

struct name_row {
	const char *name;
};

// A table's fields have a column each, from `column` on.
// clang-format off
static const struct {
	size_t column;
	struct stored_field fields[15];
} layouts[MODEL_TABLE_COUNT] = {
	[MODEL_TEAMS] = { 2, {
		STORED(struct team, serial, DELTA),
		STORED(struct team, pid, DELTA),
		STORED(struct team, parent_pid, DELTA),
		STORED_ID(struct team, parent, DELTA, TEAMS),
		STORED_ID(struct team, previous, PLAIN, TEAMS),
		STORED_ID(struct team, cgroup, PLAIN, CGROUPS),
		STORED(struct team, uid, PLAIN),
		STORED(struct team, flags, PLAIN),
		STORED(struct team, exit_code, PLAIN),
		STORED(struct team, signal, PLAIN),
		STORED(struct team, start_time, TIME),
		STORED(struct team, end_time, TIME),
		STORED(struct team, name, STRING),
		STORED(struct team, args, STRING) } },
	[MODEL_THREADS] = { 16, {
		STORED(struct thread, serial, DELTA),
		STORED(struct thread, tid, DELTA),
		STORED(struct thread, pid, DELTA),
		STORED_ID(struct thread, team, DELTA, TEAMS),
		STORED(struct thread, flags, PLAIN),
		STORED(struct thread, start_time, TIME),
		STORED(struct thread, end_time, TIME),
		STORED(struct thread, name, STRING) } },
	[MODEL_FILES] = { 24, {
		STORED(struct file, kind, PLAIN, .limit = FILE_GENERATED + 1),
		STORED(struct file, path, STRING),
		STORED(struct file, build_id, STRING) } },
	[MODEL_FUNCTIONS] = { 27, {
		STORED_ID(struct function, file, PLAIN, FILES),
		STORED(struct function, named, PLAIN, .limit = 2),
		STORED(struct function, name, STRING) } },
	[MODEL_FRAMES] = { 30, {
		STORED_ID(struct frame, function, PLAIN, FUNCTIONS),
		STORED_ID(struct frame, source, PLAIN, SOURCES),
		STORED(struct frame, line, PLAIN) } },
	[MODEL_LOCATIONS] = { 33, {
		STORED(struct location, address, DELTA),
		STORED_ID(struct location, file, PLAIN, FILES),
		STORED_ID(struct location, first_frame, DELTA, FRAMES),
		STORED(struct location, frame_count, PLAIN, .limit = LOCATION_MAX_FRAMES + 1) } },
	[MODEL_STACKS] = { 37, {
		STORED_ID(struct stack, caller, DELTA, STACKS),
		STORED_ID(struct stack, location, PLAIN, LOCATIONS),
		STORED(struct stack, end, PLAIN, .limit = PROFILERD_STACK_UNSUPPORTED + 1) } },
	[MODEL_WAIT_OBJECTS] = { 40, {
		STORED(struct wait_object, kind, PLAIN, .limit = PROFILERD_WAIT_POLL + 1),
		STORED(struct wait_object, pid, DELTA),
		STORED(struct wait_object, address, DELTA),
		STORED(struct wait_object, syscall, STRING),
		STORED(struct wait_object, name, STRING) } },
	[MODEL_SOURCES] = { 45, { STORED(struct name_row, name, STRING) } },
	[MODEL_CGROUPS] = { 46, { STORED(struct name_row, name, STRING) } },
	[MODEL_DEVICES] = { 47, { STORED(struct name_row, name, STRING) } },
};
// clang-format on

// Returns whether the block has room for more.
static bool encode_row(struct row_encoder *encoder, const struct model *model,
		       enum model_table table, uint32_t id)
{
	struct column_writer *columns = &encoder->columns;
	column_put_number(columns, COLUMN_TABLE, table);
	column_put_number(columns, COLUMN_ID, id > encoder->written[table] ? 0 : id);
	columns_put_fields(columns, layouts[table].column, layouts[table].fields,
			   model_row(model, table, id), 0);
	return columns->columns[COLUMN_TABLE].count % 64 ||
	       column_writer_size(columns) < BLOCK_TARGET_SIZE;
}

int rows_encode(struct row_encoder *encoder, struct model *model, byte_buffer *block)
{
	bool has_room = true;
	while (has_room && model->changes.count) {
		struct model_change change = model->changes.items[--model->changes.count];
		if (change.id <= encoder->written[change.table])
			has_room = encode_row(encoder, model, change.table, change.id);
	}
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++) {
		size_t count = layouts[table].column ? model_row_count(model, table) : 0;
		for (; has_room && encoder->written[table] + 1 < count; encoder->written[table]++)
			has_room = encode_row(encoder, model, table, encoder->written[table] + 1);
	}
	block->count = 0;
	if (!encoder->columns.columns[COLUMN_TABLE].count && !encoder->columns.out_of_memory)
		return 0;
	return columns_pack(&encoder->columns, block) ?: !has_room;
}

static void adopt_strings(struct model *model, const struct stored_field *field, void *row)
{
	for (; field->coding; field++) {
		if (field->coding != STORED_STRING)
			continue;
		const char **text = (const char **)(void *)((char *)row + field->offset);
		*text = model_intern_string(model, *text);
	}
}

int rows_decode(const void *block, size_t size, struct model *model)
{
	struct column_reader reader;
	if (!columns_unpack(&reader, block, size))
		return -EBADMSG;
	while (reader.columns[COLUMN_TABLE].left) {
		enum model_table table = column_get_byte(&reader.columns[COLUMN_TABLE]);
		uint64_t id = column_get_number(&reader.columns[COLUMN_ID]);
		if (table >= MODEL_TABLE_COUNT || !layouts[table].column ||
		    id >= model_row_count(model, table) ||
		    model_row_count(model, table) > TABLE_MAX_ROWS ||
		    !reader.columns[layouts[table].column].left)
			return -EBADMSG;
		void *row = id ? (void *)model_row(model, table, (uint32_t)id)
			       : model_append_row(model, table);
		if (!row)
			return -ENOMEM;
		columns_get_fields(&reader, layouts[table].column, layouts[table].fields, row, 0);
		adopt_strings(model, layouts[table].fields, row);
		model_note_change(model, table, (uint32_t)id);
	}
	if (model->out_of_memory)
		return -ENOMEM;
	return columns_all_read(&reader) ? 0 : -EBADMSG;
}

struct id_limits id_limits_of(const struct model *model)
{
	struct id_limits limits = { .cpus = MAX(model->info.cpus, 1) };
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++)
		limits.rows[table] = (uint32_t)model_row_count(model, table);
	return limits;
}

static bool row_is_coherent(const struct model *model, enum model_table table, uint32_t id)
{
	const void *row = model_row(model, table, id);
	const struct team *team = row;
	const struct thread *thread = row;
	const struct location *location = row;
	const struct stack *stack = row;
	switch (table) {
	case MODEL_TEAMS:
		return team->parent < id && team->previous < id && team->start_time != TIME_NEVER;
	case MODEL_THREADS:
		return thread->start_time != TIME_NEVER;
	case MODEL_LOCATIONS:
		return location->frame_count &&
		       location->first_frame + location->frame_count <= model->frames.count;
	case MODEL_STACKS:
		return stack->caller < id;
	default:
		return true;
	}
}

bool rows_are_valid(const struct model *model)
{
	struct id_limits limits = id_limits_of(model);
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++)
		for (uint32_t id = 1; id < limits.rows[table]; id++)
			if (!fields_are_valid(layouts[table].fields, model_row(model, table, id),
					      &limits) ||
			    !row_is_coherent(model, table, id))
				return false;
	return true;
}

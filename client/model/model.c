#include "client/model/model.h"

#include <inttypes.h>
#include <string.h>

#include "base/cursor.h"
#include "base/macros.h"
#include "base/text.h"

// A table is indexed only when something is looked up in it, so loading a file hashes no rows.
struct model_indexes {
	struct id_map strings;
	struct id_map rows[MODEL_TABLE_COUNT];
	size_t indexed[MODEL_TABLE_COUNT];
};

// Two rows are equal if their keys are.
struct row_key {
	uint64_t words[4];
};

typedef ARRAY(char) any_table;

#define TABLE(member)                                                                      \
	{                                                                                  \
		offsetof(struct model, member), sizeof(*((struct model *)0)->member.items) \
	}

static const struct {
	size_t offset, row_size;
} tables[MODEL_TABLE_COUNT] = {
	[MODEL_TEAMS] = TABLE(teams),	  [MODEL_THREADS] = TABLE(threads),
	[MODEL_FILES] = TABLE(files),	  [MODEL_FUNCTIONS] = TABLE(functions),
	[MODEL_FRAMES] = TABLE(frames),	  [MODEL_LOCATIONS] = TABLE(locations),
	[MODEL_STACKS] = TABLE(stacks),	  [MODEL_WAIT_OBJECTS] = TABLE(wait_objects),
	[MODEL_LOSSES] = TABLE(losses),	  [MODEL_SOURCES] = TABLE(sources),
	[MODEL_CGROUPS] = TABLE(cgroups), [MODEL_DEVICES] = TABLE(devices),
	[MODEL_CLOCKS] = TABLE(clocks),
};

static const char empty_string[] = "";

static any_table table_of(const struct model *model, enum model_table table)
{
	any_table rows;
	memcpy(&rows, (const char *)model + tables[table].offset, sizeof(rows));
	return rows;
}

size_t model_row_count(const struct model *model, enum model_table table)
{
	return table_of(model, table).count;
}

size_t model_size(const struct model *model)
{
	size_t size = model->text_bytes;
	for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++)
		size += model_row_count(model, table) * tables[table].row_size;
	return size;
}

const void *model_row(const struct model *model, enum model_table table, uint32_t id)
{
	return table_of(model, table).items + id * tables[table].row_size;
}

void *model_append_row(struct model *model, enum model_table table)
{
	any_table rows = table_of(model, table);
	size_t row_size = tables[table].row_size;
	if (rows.count == rows.capacity &&
	    (rows.count > INT32_MAX ||
	     array_grow(&rows.items, &rows.capacity, rows.count + 1, row_size) < 0)) {
		model->out_of_memory = true;
		return NULL;
	}
	void *row = rows.items + rows.count++ * row_size;
	memcpy((char *)model + tables[table].offset, &rows, sizeof(rows));
	return row;
}

static uint32_t add_row(struct model *model, enum model_table table, const void *row)
{
	void *added = model_append_row(model, table);
	if (!added)
		return 0;
	memcpy(added, row, tables[table].row_size);
	return (uint32_t)model_row_count(model, table) - 1;
}

static void add_none_rows(struct model *model)
{
	const char *none = empty_string;
	const char *unknown = model_intern_string(model, "[unknown]");
	struct team team = { .exit_code = -1, .name = unknown, .args = none };
	add_row(model, MODEL_TEAMS, &team);
	add_row(model, MODEL_THREADS, &(struct thread){ .name = unknown });
	add_row(model, MODEL_FILES, &(struct file){ .path = unknown, .build_id = none });
	add_row(model, MODEL_FUNCTIONS, &(struct function){ .name = unknown });
	add_row(model, MODEL_FRAMES, &(struct frame){ 0 });
	add_row(model, MODEL_LOCATIONS, &(struct location){ .frame_count = 1 });
	add_row(model, MODEL_STACKS, &(struct stack){ 0 });
	add_row(model, MODEL_WAIT_OBJECTS, &(struct wait_object){ .syscall = none, .name = none });
	add_row(model, MODEL_LOSSES, &(struct loss){ 0 });
	add_row(model, MODEL_CLOCKS, &(struct clock_reading){ 0 });
	add_row(model, MODEL_SOURCES, &none);
	add_row(model, MODEL_CGROUPS, &none);
	add_row(model, MODEL_DEVICES, &none);
}

struct model *model_create(void)
{
	AUTO(model_cleanup) struct model *model = calloc(1, sizeof(*model));
	if (!model || !(model->indexes = calloc(1, sizeof(*model->indexes))))
		return NULL;
	add_none_rows(model);
	model_set_info(model, (struct capture_info){ .exit_status = -1 });
	return model->out_of_memory ? NULL : TAKE_PTR(model);
}

void model_destroy(struct model *model)
{
	if (!model)
		return;
	if (model->indexes) {
		id_map_free_all(&model->indexes->strings);
		for (enum model_table table = 0; table < MODEL_TABLE_COUNT; table++) {
			id_map_deinit(&model->indexes->rows[table]);
			free(table_of(model, table).items);
		}
	}
	free(model->indexes);
	free(model->changes.items);
	free(model);
}

void model_note_change(struct model *model, enum model_table table, uint32_t id)
{
	if (model->keeps_changes && id &&
	    ARRAY_PUSH(&model->changes, (struct model_change){ table, id }) < 0)
		model->out_of_memory = true;
}

static uint64_t string_hash(const char *text)
{
	struct cursor bytes = cursor_over(text, strlen(text));
	uint64_t hash = bytes.left;
	while (bytes.left)
		hash = id_mix(hash, cursor_uint(&bytes, MIN(bytes.left, sizeof(hash))));
	return hash;
}

// Returns the string, or NULL and the id under which it belongs.
static const char *find_string(const struct model *model, const char *text, uint64_t *id_ret)
{
	for (*id_ret = string_hash(text);; ++*id_ret) {
		const char *known = id_map_get(&model->indexes->strings, *id_ret);
		if (!known || strcmp(known, text) == 0)
			return known;
	}
}

const char *model_intern_string(struct model *model, const char *text)
{
	if (!text || !*text)
		return empty_string;
	uint64_t id;
	const char *known = find_string(model, text, &id);
	if (known)
		return known;

	AUTO_FREE char *clean = text_clean_copy(text, TEXT_UTF8);
	if (clean && (known = find_string(model, clean, &id)))
		return known;
	if (!clean || id_map_set(&model->indexes->strings, id, clean) < 0) {
		model->out_of_memory = true;
		return empty_string;
	}
	model->text_bytes += strlen(clean) + 1;
	return TAKE_PTR(clean);
}

// A name that fills its field has no NUL.
const char *model_intern_wire_name(struct model *model, const char name[B_OS_NAME_LENGTH])
{
	char ended[B_OS_NAME_LENGTH + 1] = "";
	memcpy(ended, name, B_OS_NAME_LENGTH);
	return model_intern_string(model, ended);
}

static struct row_key location_key(uint32_t file, uint64_t address, const struct frame *frames,
				   size_t count)
{
	// Generated code can have several names at one address.
	return (struct row_key){ { file, address, frames[0].function,
				   frames[count - 1].function } };
}

static struct row_key key_of(const struct model *model, enum model_table table, const void *row)
{
	const struct file *file = row;
	const struct function *function = row;
	const struct location *location = row;
	const struct wait_object *object = row;
	switch (table) {
	case MODEL_TEAMS:
		return (struct row_key){ { ((const struct team *)row)->serial } };
	case MODEL_THREADS:
		return (struct row_key){ { ((const struct thread *)row)->serial } };
	case MODEL_FILES:
		return (struct row_key){ { (uintptr_t)file->path, (uintptr_t)file->build_id,
					   file->kind } };
	case MODEL_FUNCTIONS:
		return (struct row_key){ { (uintptr_t)function->name, function->file } };
	case MODEL_LOCATIONS:
		return location_key(location->file, location->address,
				    &model->frames.items[location->first_frame],
				    location->frame_count);
	case MODEL_WAIT_OBJECTS:
		return (struct row_key){ { (uint64_t)object->pid << 32 | object->kind,
					   object->address, (uintptr_t)object->syscall,
					   (uintptr_t)object->name } };
	default:
		return (struct row_key){ { (uintptr_t) * (const char *const *)row } };
	}
}

// Returns the row's id, or 0 and the hash under which it belongs.
static uint32_t probe(const struct model *model, enum model_table table, struct row_key key,
		      uint64_t *hash_ret)
{
	*hash_ret = 0;
	for (size_t i = 0; i < ARRAY_SIZE(key.words); i++)
		*hash_ret = id_mix(*hash_ret, key.words[i]);
	for (;; ++*hash_ret) {
		uint32_t id = (uint32_t)id_map_get_number(&model->indexes->rows[table], *hash_ret);
		if (!id)
			return 0;
		struct row_key known = key_of(model, table, model_row(model, table, id));
		if (memcmp(&known, &key, sizeof(key)) == 0)
			return id;
	}
}

static uint32_t find_row(struct model *model, enum model_table table, struct row_key key)
{
	uint64_t hash;
	size_t *indexed = &model->indexes->indexed[table];
	while (*indexed + 1 < model_row_count(model, table)) {
		*indexed += 1;
		uint32_t id = (uint32_t)*indexed;
		if (!probe(model, table, key_of(model, table, model_row(model, table, id)),
			   &hash) &&
		    id_map_set_number(&model->indexes->rows[table], hash, id) < 0)
			model->out_of_memory = true;
	}
	return probe(model, table, key, &hash);
}

static uint32_t intern_row(struct model *model, enum model_table table, const void *row)
{
	return find_row(model, table, key_of(model, table, row)) ?: add_row(model, table, row);
}

static uint32_t intern_name(struct model *model, enum model_table table, const char *text)
{
	const char *name = model_intern_string(model, text);
	return *name ? intern_row(model, table, &name) : 0;
}

uint32_t model_intern_source(struct model *model, const char *path)
{
	return intern_name(model, MODEL_SOURCES, path);
}

uint32_t model_intern_cgroup(struct model *model, const char *path)
{
	return intern_name(model, MODEL_CGROUPS, path);
}

uint32_t model_intern_device(struct model *model, const char *name)
{
	return intern_name(model, MODEL_DEVICES, name);
}

uint32_t model_intern_file(struct model *model, struct file file)
{
	file.path = model_intern_string(model, file.path);
	file.build_id = model_intern_string(model, file.build_id);
	return intern_row(model, MODEL_FILES, &file);
}

uint32_t model_intern_function(struct model *model, struct function function)
{
	function.name = model_intern_string(model, function.name);
	return intern_row(model, MODEL_FUNCTIONS, &function);
}

uint32_t model_intern_nameless_function(struct model *model, uint32_t file, uint64_t start)
{
	char name[320];
	snprintf(name, sizeof(name), "%.255s+0x%" PRIx64,
		 path_short_name(model->files.items[file].path), start);
	return model_intern_function(model, (struct function){ .name = name, .file = file });
}

uint32_t model_add_location(struct model *model, uint32_t file, uint64_t address)
{
	struct location location = { .address = address, .file = file, .frame_count = 1 };
	return add_row(model, MODEL_LOCATIONS, &location);
}

void model_name_location(struct model *model, uint32_t location, uint64_t address,
			 const struct frame *frames, size_t count)
{
	uint32_t first = (uint32_t)model->frames.count;
	for (size_t i = 0; i < count; i++)
		if (!add_row(model, MODEL_FRAMES, &frames[i]))
			return;
	if (!location || !count)
		return;
	struct location *row = &model->locations.items[location];
	*row = (struct location){ address, row->file, first, (uint32_t)count };
	model_note_change(model, MODEL_LOCATIONS, location);
}

uint32_t model_intern_location(struct model *model, uint32_t file, uint64_t address,
			       const struct frame *frames, size_t count)
{
	uint32_t id = find_row(model, MODEL_LOCATIONS, location_key(file, address, frames, count));
	if (!id) {
		id = model_add_location(model, file, address);
		model_name_location(model, id, address, frames, count);
	}
	return id;
}

static uint64_t stack_key(struct stack stack)
{
	return (uint64_t)(stack.caller ?: UINT32_MAX - stack.end) << 32 | stack.location;
}

// Runs for every frame of every sample. Its key fits the hash map's, so it needs no comparison.
uint32_t model_intern_stack(struct model *model, struct stack stack)
{
	struct id_map *index = &model->indexes->rows[MODEL_STACKS];
	size_t *indexed = &model->indexes->indexed[MODEL_STACKS];
	while (*indexed + 1 < model->stacks.count) {
		++*indexed;
		if (id_map_set_number(index, stack_key(model->stacks.items[*indexed]), *indexed) <
		    0)
			model->out_of_memory = true;
	}
	return (uint32_t)id_map_get_number(index, stack_key(stack))
		       ?: add_row(model, MODEL_STACKS, &stack);
}

uint32_t model_intern_wait_object(struct model *model, struct wait_object object)
{
	object.syscall = model_intern_string(model, object.syscall);
	object.name = model_intern_string(model, object.name);
	return intern_row(model, MODEL_WAIT_OBJECTS, &object);
}

uint32_t model_add_loss(struct model *model, struct loss loss)
{
	return add_row(model, MODEL_LOSSES, &loss);
}

void model_add_clocks(struct model *model, struct clock_reading reading)
{
	add_row(model, MODEL_CLOCKS, &reading);
}

static uint32_t put_row(struct model *model, enum model_table table, const void *row)
{
	uint32_t id = find_row(model, table, key_of(model, table, row));
	if (!id)
		return add_row(model, table, row);
	size_t row_size = tables[table].row_size;
	memcpy(table_of(model, table).items + id * row_size, row, row_size);
	model_note_change(model, table, id);
	return id;
}

uint32_t model_put_team(struct model *model, struct team team)
{
	team.serial = team.serial ?: ++model->last_serial;
	team.name = model_intern_string(model, team.name);
	team.args = model_intern_string(model, team.args);
	return put_row(model, MODEL_TEAMS, &team);
}

uint32_t model_put_thread(struct model *model, struct thread thread)
{
	thread.serial = thread.serial ?: ++model->last_serial;
	thread.name = model_intern_string(model, thread.name);
	return put_row(model, MODEL_THREADS, &thread);
}

uint32_t model_find_serial(struct model *model, enum model_table table, uint64_t serial)
{
	return find_row(model, table, (struct row_key){ { serial } });
}

void model_set_info(struct model *model, struct capture_info info)
{
	const char **strings[] = { &info.failure, &info.scope,	&info.command,
				   &info.host,	  &info.system, &info.machine };
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		*strings[i] = model_intern_string(model, *strings[i]);
	model->info = info;
}

int32_t model_main_tid(const struct model *model, int32_t pid, int64_t time)
{
	const struct thread *latest = NULL;
	for (size_t id = 1; id < model->threads.count; id++) {
		const struct thread *thread = &model->threads.items[id];
		if (thread->pid == pid && thread_is_main(thread) && thread->start_time <= time &&
		    (!latest || thread->start_time >= latest->start_time))
			latest = thread;
	}
	return latest ? latest->tid : pid;
}

int64_t model_wall_time(const struct model *model, int64_t time)
{
	size_t at = model->clocks.count - 1;
	while (at > 1 && model->clocks.items[at].time > time)
		at--;
	const struct clock_reading *reading = &model->clocks.items[at];
	return (int64_t)((uint64_t)reading->wall_ns + (uint64_t)time - (uint64_t)reading->time);
}

int64_t model_time_at_wall(const struct model *model, int64_t wall_ns)
{
	size_t at = model->clocks.count - 1;
	while (at > 1 && model->clocks.items[at].wall_ns > wall_ns)
		at--;
	const struct clock_reading *reading = &model->clocks.items[at];
	int64_t time = reading->time + (wall_ns - reading->wall_ns);
	// No event has a wall time that the clock skipped.
	return at + 1 < model->clocks.count ? MIN(time, reading[1].time) : time;
}

// pprof's profile.proto, compressed with gzip.
#include <libdeflate.h>

#include "base/text.h"
#include "client/analysis/call_tree.h"
#include "client/export/export.h"
#include "client/export/protobuf.h"
#include "client/export/string_table.h"

// Stacks repeat so much that more effort gains little.
#define GZIP_LEVEL 2

// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD };
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_PATH = 5, MAPPING_BUILD_ID,
       MAPPING_HAS_FUNCTIONS, MAPPING_HAS_SOURCES, MAPPING_HAS_LINES, MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SOURCE = 4 };
// clang-format on

// A row's id in the profile is its index plus 1.
struct pprof {
	const struct model *model;
	protobuf message;
	struct string_table strings;
	ARRAY(uint32_t) location_ids; // by the model's location; marks follow those
	ARRAY(uint32_t) locations;
	tally functions; // by key_pair(function, source); marks follow the model's functions
	tally mappings; // by file, with the time of the stacks that begin in it
};

static void pprof_deinit(struct pprof *pprof)
{
	free(pprof->message.items);
	string_table_deinit(&pprof->strings);
	free(pprof->location_ids.items);
	free(pprof->locations.items);
	keyed_deinit(&pprof->functions);
	keyed_deinit(&pprof->mappings);
}

static void put_string(struct pprof *pprof, unsigned field, const char *text)
{
	protobuf_number(&pprof->message, field, string_table_add(&pprof->strings, text));
}

static void put_value_type(struct pprof *pprof, unsigned field, const char *type, const char *unit)
{
	PROTOBUF_NESTED(&pprof->message, field) {
		put_string(pprof, VALUE_TYPE, type);
		put_string(pprof, VALUE_UNIT, unit);
	}
}

static void put_header(struct pprof *pprof, const struct profile *profile)
{
	const struct pass *pass = profile->observer.pass;
	const char *type = profile_view_names[profile->view];
	put_value_type(pprof, PROFILE_SAMPLE_TYPE, "samples", "count");
	put_value_type(pprof, PROFILE_SAMPLE_TYPE, type, "nanoseconds");
	put_value_type(pprof, PROFILE_PERIOD_TYPE, type, "nanoseconds");
	protobuf_number(&pprof->message, PROFILE_PERIOD,
			profile->view == PROFILE_OFFCPU ? 1 : pass->model->info.interval_ns);
	protobuf_number(&pprof->message, PROFILE_TIME,
			model_wall_time(pass->model, pass->selection->since));
	protobuf_number(&pprof->message, PROFILE_DURATION, pass_duration(pass));
}

static void put_location_id(struct pprof *pprof, size_t location)
{
	uint32_t *id = ARRAY_AT(&pprof->location_ids, location);
	if (!*id) {
		must(ARRAY_PUSH(&pprof->locations, (uint32_t)location));
		*id = (uint32_t)pprof->locations.count;
	}
	protobuf_varint(&pprof->message, *id);
}

static void put_stack(struct pprof *pprof, const struct profile_entry *entry)
{
	const struct model *model = pprof->model;
	const struct stack *stacks = model->stacks.items;
	struct stack_marks marks = stack_marks_of(model, entry->stack, entry->state);
	uint32_t outermost = 0;
	if (marks.inner)
		put_location_id(pprof, model->locations.count + marks.inner);
	for (uint32_t at = entry->stack; stacks[at].location; at = stacks[at].caller)
		put_location_id(pprof, outermost = stacks[at].location);
	if (marks.outer)
		put_location_id(pprof, model->locations.count + marks.outer);
	if (outermost)
		tally_add(&pprof->mappings, model->locations.items[outermost].file, entry->time_ns);
}

static void put_text_label(struct pprof *pprof, const char *key, const char *text)
{
	PROTOBUF_NESTED(&pprof->message, SAMPLE_LABEL) {
		put_string(pprof, LABEL_KEY, key);
		put_string(pprof, LABEL_TEXT, text);
	}
}

static void put_number_label(struct pprof *pprof, const char *key, int64_t number)
{
	PROTOBUF_NESTED(&pprof->message, SAMPLE_LABEL) {
		put_string(pprof, LABEL_KEY, key);
		protobuf_number(&pprof->message, LABEL_NUMBER, number);
	}
}

static void put_sample(struct pprof *pprof, const struct profile *profile,
		       const struct profile_entry *entry)
{
	const struct pass *pass = profile->observer.pass;
	const struct thread *thread = pass_actor_thread(pass, entry->actor);
	protobuf *message = &pprof->message;
	PROTOBUF_NESTED(message, SAMPLE_LOCATIONS)
		put_stack(pprof, entry);
	PROTOBUF_NESTED(message, SAMPLE_VALUES) {
		protobuf_varint(message, entry->count);
		protobuf_varint(message, (uint64_t)entry->time_ns);
	}
	put_text_label(pprof, "thread", pass_actor_name(pass, entry->actor));
	put_text_label(pprof, "process",
		       pass->model->teams.items[pass->actors.items[entry->actor].team].name);
	put_number_label(pprof, "pid", thread->pid);
	put_number_label(pprof, "tid", thread->tid);
	if (profile->view == PROFILE_WALL)
		put_text_label(pprof, "state", state_name(entry->state));
}

static void put_line(struct pprof *pprof, struct frame frame)
{
	struct tally_row *row = KEYED_AT(&pprof->functions, key_pair(frame.function, frame.source));
	PROTOBUF_NESTED(&pprof->message, LOCATION_LINE) {
		protobuf_number(&pprof->message, LINE_FUNCTION, row - pprof->functions.items + 1);
		protobuf_number(&pprof->message, LINE_NUMBER, frame.line);
	}
}

static void put_location(struct pprof *pprof, uint32_t id)
{
	const struct model *model = pprof->model;
	if (id >= model->locations.count) {
		size_t mark = id - model->locations.count;
		put_line(pprof, (struct frame){ (uint32_t)(model->functions.count + mark) });
		return;
	}
	const struct location *location = &model->locations.items[id];
	tally_add(&pprof->mappings, location->file, 0);
	protobuf_number(&pprof->message, LOCATION_MAPPING, (int64_t)location->file + 1);
	protobuf_number(&pprof->message, LOCATION_ADDRESS, (int64_t)address_in_file(model, id));
	for (uint32_t i = location->frame_count; i--;)
		put_line(pprof, model->frames.items[location->first_frame + i]);
}

// Without a system name, pprof leaves a demangled name as it is.
static void put_function(struct pprof *pprof, uint32_t function, uint32_t source)
{
	const struct model *model = pprof->model;
	put_string(pprof, FUNCTION_NAME,
		   function < model->functions.count
			   ? model->functions.items[function].name
			   : mark_name(function - model->functions.count));
	put_string(pprof, FUNCTION_SOURCE, model->sources.items[source]);
}

// Addresses are those of the file, so one mapping from 0 serves every process.
static void put_mapping(struct pprof *pprof, uint32_t id)
{
	const struct file *file = &pprof->model->files.items[id];
	protobuf_number(&pprof->message, MAPPING_ID, (int64_t)id + 1);
	protobuf_number(&pprof->message, MAPPING_LIMIT, INT64_MAX);
	put_string(pprof, MAPPING_PATH, file->path);
	put_string(pprof, MAPPING_BUILD_ID, file->build_id);
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		protobuf_number(&pprof->message, field, true);
}

static void put_tables(struct pprof *pprof)
{
	protobuf *message = &pprof->message;
	ARRAY_FOREACH(&pprof->locations, location) {
		PROTOBUF_NESTED(message, PROFILE_LOCATION) {
			protobuf_number(message, LOCATION_ID,
					location - pprof->locations.items + 1);
			put_location(pprof, *location);
		}
	}
	ARRAY_FOREACH(&pprof->functions, row) {
		PROTOBUF_NESTED(message, PROFILE_FUNCTION) {
			protobuf_number(message, FUNCTION_ID, row - pprof->functions.items + 1);
			put_function(pprof, key_high(row->key), key_low(row->key));
		}
	}
	// pprof takes the first for the main program.
	KEYED_SORT(&pprof->mappings, total);
	ARRAY_FOREACH(&pprof->mappings, row) {
		PROTOBUF_NESTED(message, PROFILE_MAPPING)
			put_mapping(pprof, (uint32_t)row->key);
	}
	// pprof prints them on a terminal as they are.
	ARRAY_FOREACH(&pprof->strings.strings, text) {
		AUTO_FREE char *printable = text_clean_copy(*text, TEXT_PRINTABLE);
		if (!printable)
			exit_out_of_memory();
		protobuf_text(message, PROFILE_STRING, printable);
	}
}

DEFINE_CLEANUP(compressor_cleanup, struct libdeflate_compressor *, libdeflate_free_compressor)

static int write_gzip(const protobuf *message, FILE *out, struct error *err)
{
	AUTO(compressor_cleanup)
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	size_t room = libdeflate_gzip_compress_bound(compressor, message->count);
	AUTO_FREE void *packed = malloc(room);
	if (!compressor || !packed)
		return error_no_memory(err);
	fwrite(packed, 1,
	       libdeflate_gzip_compress(compressor, message->items, message->count, packed, room),
	       out);
	return 0;
}

static int write_pprof(const struct profile *profile, FILE *out, struct error *err)
{
	AUTO(pprof_deinit) struct pprof pprof = { profile->observer.pass->model };
	put_header(&pprof, profile);
	ARRAY_FOREACH(&profile->entries, entry) {
		PROTOBUF_NESTED(&pprof.message, PROFILE_SAMPLE)
			put_sample(&pprof, profile, entry);
	}
	put_tables(&pprof);
	return write_gzip(&pprof.message, out, err);
}

const struct export_format pprof_format = {
	.name = "pprof",
	.is_binary = true,
	.is_of_samples = true,
	.write_profile = write_pprof,
};

#include "client/profctl/event_line.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/analysis/waits.h"
#include "client/text/json.h"
#include "protocol/event_table.h"

// An event or a record, while its fields are written.
struct source {
	const struct system_profiler_event_header *event;
	const struct decoder *decoder;
	const struct event_field *written; // the fields that the line has already, or NULL
};

static char *make_room(struct line_writer *writer, size_t size)
{
	writer->out_of_memory |= ARRAY_RESERVE(&writer->text, writer->text.count + size) < 0;
	return writer->out_of_memory ? NULL : writer->text.items + writer->text.count;
}

static int put_bytes(const char *bytes, size_t size, void *context)
{
	struct line_writer *writer = context;
	char *room = make_room(writer, size + 1);
	if (room) {
		memcpy(room, bytes, size);
		writer->text.count += size;
	}
	return 0;
}

static void put(struct line_writer *writer, const char *text)
{
	put_bytes(text, strlen(text), writer);
}

// Fills up to `width` with `padding`.
static void put_number(struct line_writer *writer, int64_t number, int width, char padding)
{
	char digits[24], *end = digits + sizeof(digits), *start = end;
	for (uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
	     rest || start == end; rest /= 10)
		*--start = (char)('0' + rest % 10);
	if (number < 0)
		*--start = '-';
	while (end - start < width)
		*--start = padding;
	put_bytes(start, (size_t)(end - start), writer);
}

static bool is_plain(const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
			return false;
	return true;
}

static void put_string(struct line_writer *writer, const char *text, size_t length)
{
	if (is_plain(text, length)) {
		put_bytes("\"", writer->is_json, writer);
		put_bytes(text, length, writer);
		put_bytes("\"", writer->is_json, writer);
		return;
	}
	char *room = make_room(writer, TEXT_CLEAN_SIZE(length));
	if (!room)
		return;
	size_t size = text_clean(room, TEXT_CLEAN_SIZE(length), text, length,
				 writer->is_json ? TEXT_UTF8 : TEXT_PRINTABLE);
	if (!writer->is_json) {
		writer->text.count += size;
		return;
	}
	AUTO(json_cleanup) json_t *string = json_stringn(room, size);
	writer->out_of_memory |= json_dump_callback(string, put_bytes, writer,
						    JSON_ENCODE_ANY | JSON_ENSURE_ASCII) < 0;
}

static void put_key(struct line_writer *writer, const char *key, const char *suffix)
{
	bool is_first = writer->text.count && writer->text.items[writer->text.count - 1] == '{';
	put(writer, !writer->is_json ? " " : is_first ? "\"" : ", \"");
	put(writer, key);
	put(writer, suffix);
	put(writer, writer->is_json ? "\": " : "=");
}

static void put_text(struct line_writer *writer, const char *key, const char *text)
{
	if (!text || !*text)
		return;
	put_key(writer, key, "");
	put_string(writer, text, strlen(text));
}

// Follows the id called `key`.
static void put_name(struct line_writer *writer, const char *key, const char *name)
{
	if (!name || !*name)
		return;
	if (writer->is_json)
		put_key(writer, key, "_name");
	else
		put(writer, " (");
	put_string(writer, name, strlen(name));
	put_bytes(")", !writer->is_json, writer);
}

static bool has_field(const struct event_field *field, const char *name)
{
	while (field && field->name && strcmp(field->name, name) != 0)
		field++;
	return field && field->name;
}

static void put_team_name(struct line_writer *writer, const char *key, int32_t pid,
			  const struct decoder *decoder)
{
	const struct live_team *team = decoder_team(decoder, pid);
	if (team)
		put_name(writer, key, decoder->model->teams.items[team->row].name);
}

static void put_thread_name(struct line_writer *writer, const char *key, int32_t tid,
			    const struct source *source)
{
	const struct live_thread *thread = decoder_thread(source->decoder, tid);
	if (!thread)
		return;
	put_name(writer, key, source->decoder->model->threads.items[thread->row].name);
	if (strcmp(key, "thread") != 0 || has_field(event_describe(source->event)->fields, "team"))
		return;
	put_key(writer, "team", "");
	put_number(writer, thread->pid, 0, 0);
	put_team_name(writer, "team", thread->pid, source->decoder);
}

static void put_wait(struct line_writer *writer, uint64_t key, const struct decoder *decoder)
{
	const struct live_object *object = id_map_get(&decoder->objects, key);
	if (!object)
		return;
	const struct wait_object *description =
		object->row ? &decoder->model->wait_objects.items[object->row]
			    : &object->description;
	put_text(writer, "wait_kind", wait_kind_name(description->kind));
	put_text(writer, "wait_syscall", description->syscall);
	put_text(writer, "wait_name", description->name);
}

static void put_meaning(struct line_writer *writer, const struct event_field *field, int64_t id,
			const struct source *source)
{
	const struct decoder *decoder = source->decoder;
	if (field->meaning == MEANS_TEAM)
		put_team_name(writer, field->name, (int32_t)id, decoder);
	else if (field->meaning == MEANS_THREAD)
		put_thread_name(writer, field->name, (int32_t)id, source);
	else if (field->meaning == MEANS_WAIT_OBJECT)
		put_wait(writer, (uint64_t)id, decoder);
	else if (field->meaning == MEANS_DEVICE)
		put_name(writer, field->name,
			 decoder->model->devices
				 .items[id_map_get_number(&decoder->devices, (uint32_t)id)]);
}

static void put_value(struct line_writer *writer, const struct event_field *field,
		      const struct field_value *value)
{
	char hex[2 * PROFILERD_BUILD_ID_MAX + 1] = "";
	if (field->type == FIELD_STRING) {
		put_string(writer, value->data, value->count);
	} else if (field->type == FIELD_BOOL && writer->is_json) {
		put(writer, value->number ? "true" : "false");
	} else if (field->type == FIELD_ADDRESS) {
		put_string(writer, hex, snprintf(hex, sizeof(hex), "0x%" PRIx64, value->number));
	} else if (field->type == FIELD_BYTES) {
		for (size_t i = 0; i < MIN(value->count, sizeof(hex) / 2); i++)
			snprintf(hex + 2 * i, 3, "%02x", ((const uint8_t *)value->data)[i]);
		put_string(writer, hex, strlen(hex));
	} else {
		put_number(writer, value->signed_number, 0, 0);
	}
}

// Text leaves out what says nothing: empty strings, and numbers that are only the wire's.
static bool is_worth_showing(const struct event_field *field, const struct field_value *value)
{
	static const char *const hidden[] = {
		"args_offset",	 "previous_thread_wait_object_type",
		"kernel_frames", "end",
		"sequence",	 "init_order",
		"init_routine",	 "term_routine",
		"data",		 "data_size",
		"text_size",	 "api_version",
		"abi",		 "slot",
	};
	if (field->meaning != MEANS_NUMBER)
		return field->meaning != MEANS_WAIT_OBJECT;
	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
		if (field->name[0] == hidden[i][0] && strcmp(field->name, hidden[i]) == 0)
			return false;
	return (field->type != FIELD_STRING && field->type != FIELD_BYTES) || value->count;
}

static void put_fields(struct line_writer *writer, const struct event_field *field, size_t base,
		       const struct source *source)
{
	for (struct field_value value; field->name; field++) {
		if (field->type == FIELD_FRAMES || strcmp(field->name, "time") == 0 ||
		    has_field(source->written, field->name) ||
		    !event_field_read(field, base, source->event, &value))
			continue;
		if (field->type == FIELD_STRUCT) {
			if (writer->is_json)
				put_key(writer, field->name, "");
			put_bytes("{", writer->is_json, writer);
			put_fields(writer, field->members, field->offset, source);
			put_bytes("}", writer->is_json, writer);
			continue;
		}
		if (writer->is_json || is_worth_showing(field, &value)) {
			put_key(writer, field->name, "");
			put_value(writer, field, &value);
		}
		put_meaning(writer, field, value.signed_number, source);
	}
}

static void put_heading(struct line_writer *writer, const char *name, uint32_t cpu,
			const struct decoder *decoder)
{
	if (writer->is_json) {
		put(writer, "{");
		put_text(writer, "event", name);
		put_key(writer, "time", "");
		put_number(writer, decoder->time, 0, 0);
		put_key(writer, "cpu", "");
		put_number(writer, cpu, 0, 0);
		return;
	}
	int64_t since_start_ns = MAX(decoder->time - decoder->model->info.start_time, 0);
	put_number(writer, since_start_ns / NS_PER_S, 4, ' ');
	put(writer, ".");
	put_number(writer, since_start_ns % NS_PER_S / NS_PER_US, 6, '0');
	put(writer, " ");
	put_number(writer, cpu, 2, ' ');
	put(writer, " ");
	put(writer, name);
}

void line_begin(struct line_writer *writer, const struct system_profiler_event_header *event,
		const struct system_profiler_event_header *detail, const struct decoder *decoder)
{
	const struct event_description *description = event_describe(event);
	put_heading(writer, description->name, decoder_cpu(decoder, event), decoder);
	put_fields(writer, description->fields, 0, &(struct source){ event, decoder });
	if (detail)
		put_fields(writer, event_describe(detail)->fields, 0,
			   &(struct source){ detail, decoder, description->fields });
}

void line_end(struct line_writer *writer, const char *stack)
{
	if (stack && (*stack || writer->is_json)) {
		put_key(writer, "stack", "");
		put_string(writer, stack, strlen(stack));
	}
	put(writer, writer->is_json ? "}\n" : "\n");
}

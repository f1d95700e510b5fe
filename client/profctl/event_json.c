#include "client/profctl/event_json.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "client/analysis/waits.h"
#include "client/text/terminal.h"
#include "protocol/event_table.h"

static json_t *put_suffixed(json_t *object, const char *key, const char *suffix, const char *text)
{
	char joined[80];
	snprintf(joined, sizeof(joined), "%s_%s", key, suffix);
	return text && *text ? json_put(object, joined, json_text(text)) : object;
}

static json_t *put_team_name(json_t *object, const char *key, int32_t pid,
			     const struct decoder *decoder)
{
	const struct live_team *team = decoder_team(decoder, pid);
	return team ? put_suffixed(object, key, "name", decoder->model->teams.items[team->row].name)
		    : object;
}

static json_t *put_names(json_t *object, const struct event_field *field, int64_t id,
			 const struct decoder *decoder)
{
	const struct model *model = decoder->model;
	const char *key = field->name;
	if (field->meaning == MEANS_TEAM)
		return put_team_name(object, key, (int32_t)id, decoder);
	if (field->meaning == MEANS_DEVICE)
		return put_suffixed(
			object, key, "name",
			model->devices.items[id_map_get_number(&decoder->devices, (uint32_t)id)]);

	const struct live_object *waited = field->meaning == MEANS_WAIT_OBJECT
						   ? id_map_get(&decoder->objects, (uint64_t)id)
						   : NULL;
	if (waited) {
		const struct wait_object *description =
			waited->row ? &model->wait_objects.items[waited->row]
				    : &waited->description;
		object = put_suffixed(object, "wait", "kind", wait_kind_name(description->kind));
		object = put_suffixed(object, "wait", "syscall", description->syscall);
		return put_suffixed(object, "wait", "name", description->name);
	}
	const struct live_thread *thread =
		field->meaning == MEANS_THREAD ? decoder_thread(decoder, (int32_t)id) : NULL;
	if (!thread)
		return object;
	object = put_suffixed(object, key, "name", model->threads.items[thread->row].name);
	if (strcmp(key, "thread") != 0)
		return object;
	object = json_put(object, "team", json_integer(thread->pid));
	return put_team_name(object, "team", thread->pid, decoder);
}

static json_t *value_json(const struct event_field *field, const struct field_value *value)
{
	char text[2 * PROFILERD_BUILD_ID_MAX + 1] = "";
	if (field->type == FIELD_STRING) {
		AUTO_FREE char *ended = strndup(value->data, value->count);
		return ended ? json_text(ended) : NULL;
	}
	if (field->type == FIELD_BOOL)
		return json_boolean(value->number);
	if (field->type == FIELD_INT || field->type == FIELD_UINT)
		return json_integer(value->signed_number);
	if (field->type == FIELD_ADDRESS)
		snprintf(text, sizeof(text), "0x%" PRIx64, value->number);
	for (size_t i = 0; field->type == FIELD_BYTES && i < MIN(value->count, sizeof(text) / 2);
	     i++)
		snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)value->data)[i]);
	return json_string(text);
}

static json_t *add_fields(json_t *object, const struct event_field *field, size_t base,
			  const struct system_profiler_event_header *event,
			  const struct decoder *decoder)
{
	for (struct field_value value; field->name; field++) {
		if (field->type == FIELD_FRAMES || !event_field_read(field, base, event, &value))
			continue;
		if (field->type == FIELD_STRUCT) {
			object = json_put(object, field->name,
					  add_fields(json_object(), field->members, field->offset,
						     event, decoder));
			continue;
		}
		object = json_put(object, field->name, value_json(field, &value));
		object = put_names(object, field, value.signed_number, decoder);
	}
	return object;
}

json_t *event_json_add(json_t *object, const struct system_profiler_event_header *event,
		       const struct decoder *decoder)
{
	return add_fields(object, event_describe(event)->fields, 0, event, decoder);
}

// Text leaves out what says nothing: empty strings, and numbers that are only the wire's.
static bool is_worth_showing(const char *key, json_t *value)
{
	static const char *const hidden[] = {
		"event",
		"time",
		"cpu",
		"args_offset",
		"previous_thread_wait_object_type",
		"previous_thread_wait_object",
		"wait_object",
		"kernel_frames",
		"end",
		"sequence",
		"init_order",
		"init_routine",
		"term_routine",
		"data",
		"data_size",
		"text_size",
		"api_version",
		"abi",
		"slot",
	};
	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
		if (strcmp(key, hidden[i]) == 0)
			return false;
	return !json_is_string(value) || json_string_length(value);
}

static void print_members(json_t *object, FILE *out)
{
	const char *key, *id_key = "";
	json_t *value;
	json_object_foreach(object, key, value)
	{
		size_t length = strlen(id_key);
		if (json_is_object(value))
			print_members(value, out);
		else if (!is_worth_showing(key, value))
			continue;
		else if (length && strncmp(key, id_key, length) == 0 &&
			 strcmp(key + length, "_name") == 0)
			terminal_print(out, " (%s)", json_string_value(value) ?: "");
		else if (json_is_string(value))
			terminal_print(out, " %s=%s", key, json_string_value(value));
		else
			fprintf(out, " %s=%lld", key,
				json_integer_value(value) + json_is_true(value));
		id_key = key;
	}
}

void event_json_print_text(json_t *object, int64_t start_time, FILE *out)
{
	int64_t time = json_integer_value(json_object_get(object, "time"));
	fprintf(out, "%11.6f %2d %s", (double)(time - start_time) / NS_PER_S,
		(int)json_integer_value(json_object_get(object, "cpu")),
		json_string_value(json_object_get(object, "event")));
	print_members(object, out);
	fputc('\n', out);
}

#include "client/text/json.h"

#include "base/text.h"

json_t *json_text(const char *text)
{
	if (!text)
		return json_null();
	json_t *valid = json_string(text);
	if (valid)
		return valid;
	AUTO_FREE char *clean = text_clean_copy(text, TEXT_UTF8);
	return json_string(clean);
}

json_t *json_push(json_t *array, json_t *item)
{
	if (json_array_append_new(array, item) == 0)
		return array;
	json_decref(array);
	return NULL;
}

json_t *json_put(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return object;
	json_decref(object);
	return NULL;
}

int json_print(json_t *value, FILE *out, struct error *err)
{
	AUTO(json_cleanup) json_t *owned = value;
	if (!owned)
		return error_no_memory(err);
	size_t flags = JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15);
	return json_dumpf(owned, out, flags) < 0 ? error_errno(err, "cannot write the output") : 0;
}

int json_print_line(json_t *value, FILE *out, struct error *err)
{
	int result = json_print(value, out, err);
	fputc('\n', out);
	return result;
}

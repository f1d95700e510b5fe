#include "client/profctl/fleet_options.h"

int server_connect(struct clickhouse *server, const struct clickhouse_options *options,
		   const char *option, struct error *err)
{
	if (!options->url)
		return error_usage(err, "name ClickHouse's HTTP port: %s http://db:8123", option);
	int result = clickhouse_init(server, options, err);
	return result == -EINVAL ? WRONG_USAGE : result;
}

int labels_check(const text_list *labels, struct error *err)
{
	ARRAY_FOREACH(labels, label) {
		struct span value = { *label, *label + strlen(*label) };
		struct span key = trimmed(take_until(&value, '='));
		value = trimmed(value);
		if (!length_of(key) || !strchr(*label, '='))
			return error_usage(err, "'%s' is not a label, which reads KEY=VALUE",
					   *label);
		char *end =
			(char *)memmove((char *)*label, key.start, length_of(key)) + length_of(key);
		*end++ = '=';
		((char *)memmove(end, value.start, length_of(value)))[length_of(value)] = '\0';
	}
	return 0;
}

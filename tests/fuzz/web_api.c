// A request to the dashboard's API: its name, "?" and its query.
#include <string.h>

#include "client/web/api.h"
#include "tests/unit/busy_server.h"

static struct source *small_source(void)
{
	static struct source source = { .selection = { BUSY_START, TIME_NEVER } };
	if (source.recording)
		return &source;
	char folder[] = "/tmp/web-api-fuzz-XXXXXX", path[64];
	snprintf(path, sizeof(path), "%s/small.db", mkdtemp(folder));
	struct busy_server server = { { 1 }, 2, 8, 60, 500, 100, true };
	struct error error;
	if (busy_server_write(&server, path, &error) < 0 ||
	    recording_open(path, &source.recording, &error) < 0 ||
	    source_init(&source, &error) < 0 || source_complete(&source, &error) < 0)
		abort();
	unlink(path);
	rmdir(folder);
	return &source;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *request = strndup((const char *)data, size);
	char *query = strchr(request, '?');
	if (query)
		*query++ = '\0';
	AUTO_FREE char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	int result = api_answer(small_source(), request, query, out, &(struct error){ "" });
	fclose(out);
	AUTO(json_cleanup) json_t *answer = json_loads(text, 0, NULL);
	if (result == 0 && !answer)
		abort();
	return 0;
}

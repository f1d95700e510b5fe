#include "client/fleet/clickhouse.h"

#include <libdeflate.h>

#include "base/cleanup.h"
#include "client/fleet/curl_library.h"
#include "client/fleet/sql_text.h"

#define USUAL_DATABASE "profilerd"
#define ANSWER_MAX GIB
#define CONNECT_TIMEOUT_S 10L
#define SILENCE_TIMEOUT_S 120L
#define SHOWN_BYTES 400

// Without the first, an error can follow half an answer. Without the second, an insert is only
// queued for the other shards.
#define SETTINGS "wait_end_of_query=1&insert_distributed_sync=1"

#define SET(server, option, value) libcurl.easy_setopt((server)->curl, CURLOPT_##option, value)

DEFINE_CLEANUP(url_cleanup, CURLU *, libcurl.url_cleanup)

static bool url_has(CURLU *url, CURLUPart part)
{
	char *text = NULL;
	bool has = libcurl.url_get(url, part, &text, 0) == CURLUE_OK;
	libcurl.free(text);
	return has;
}

// A message does not repeat a URL that could hold a password.
static int check_url(const char *text, struct error *err)
{
	AUTO(url_cleanup) CURLU *url = libcurl.url();
	if (!url ||
	    (strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0) ||
	    libcurl.url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
		return error_set(
			err, -EINVAL,
			"that is not the URL of ClickHouse's HTTP port, such as http://db:8123");
	if (url_has(url, CURLUPART_USER) || url_has(url, CURLUPART_QUERY) ||
	    url_has(url, CURLUPART_FRAGMENT))
		return error_set(
			err, -EINVAL,
			"the URL must not hold a user, a password or a query, since everyone can read arguments\n"
			"  use --user and --password-file, or CLICKHOUSE_USER and CLICKHOUSE_PASSWORD");
	return 0;
}

static int read_password(const char *path, char **password_ret, struct error *err)
{
	AUTO(file_cleanup) FILE *in = fopen(path, "re");
	if (!in)
		return error_errno(err, "cannot read the password from %s", path);
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	char line[1024];
	while (fgets(line, sizeof(line), in)) {
		const char *start = line + (strncmp(line, byte_order_mark, 3) == 0 ? 3 : 0);
		struct span word = trimmed((struct span){ start, start + strcspn(start, "\r\n") });
		if (length_of(word))
			return (*password_ret = strndup(word.start, length_of(word)))
				       ? 0
				       : error_no_memory(err);
	}
	return error_set(err, -ENODATA, "%s holds no password", path);
}

static int set_credentials(struct clickhouse *server, const struct clickhouse_options *options,
			   struct error *err)
{
	AUTO_FREE char *from_file = NULL;
	int result =
		options->password_file ? read_password(options->password_file, &from_file, err) : 0;
	const char *user = options->user ?: getenv("CLICKHOUSE_USER");
	const char *password = from_file ?: getenv("CLICKHOUSE_PASSWORD");
	if (user || password) {
		SET(server, USERNAME, user ?: "default");
		SET(server, PASSWORD, password ?: "");
	}
	// A COMMAND that is being profiled has no use for it.
	unsetenv("CLICKHOUSE_PASSWORD");
	return result;
}

static size_t take_answer(char *bytes, size_t one, size_t size, void *context)
{
	struct clickhouse *server = context;
	if (server->answer.count + size > ANSWER_MAX)
		return 0;
	put_bytes(&server->answer, bytes, size);
	return size;
}

static int check_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
			  curl_off_t sent)
{
	return ((struct clickhouse *)context)->gives_up;
}

int clickhouse_init(struct clickhouse *server, const struct clickhouse_options *options,
		    struct error *err)
{
	*server = (struct clickhouse){ .url = options->url,
				       .database = options->database ?: USUAL_DATABASE };
	int result = curl_library_load(err) ?: check_url(options->url, err);
	if (result < 0)
		return result;
	if (!sql_is_plain_name(server->database))
		return error_set(err, -EINVAL,
				 "a database's name can hold letters, digits, _ and -");
	server->curl = libcurl.easy_init();
	server->problem = calloc(1, CURL_ERROR_SIZE);
	server->compressor = libdeflate_alloc_compressor(1);
	server->gzip_header = libcurl.slist_append(NULL, "Content-Encoding: gzip");
	if (!server->curl || !server->problem || !server->compressor || !server->gzip_header)
		return error_no_memory(err);

	SET(server, ERRORBUFFER, server->problem);
	SET(server, WRITEFUNCTION, take_answer);
	SET(server, WRITEDATA, server);
	SET(server, XFERINFOFUNCTION, check_progress);
	SET(server, XFERINFODATA, server);
	SET(server, NOPROGRESS, 0L);
	SET(server, NOSIGNAL, 1L);
	SET(server, CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	SET(server, LOW_SPEED_LIMIT, 1L);
	SET(server, LOW_SPEED_TIME, SILENCE_TIMEOUT_S);
	SET(server, EXPECT_100_TIMEOUT_MS, 0L);
	if (options->ca_file)
		SET(server, CAINFO, options->ca_file);
	return set_credentials(server, options, err);
}

void clickhouse_deinit(struct clickhouse *server)
{
	if (server->curl)
		libcurl.easy_cleanup(server->curl);
	if (server->gzip_header)
		libcurl.slist_free_all(server->gzip_header);
	libdeflate_free_compressor(server->compressor);
	free(server->problem);
	free(server->answer.items);
}

static int explain_no_answer(const struct clickhouse *server, CURLcode code, struct error *err)
{
	const char *problem = *server->problem ? server->problem : libcurl.easy_strerror(code);
	if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
		return error_set(
			err, -EPERM,
			"cannot trust %s: %s\n  name its authority's certificate with --ca-file",
			server->url, problem);
	if (code == CURLE_WRITE_ERROR)
		return error_set(err, -EFBIG, "the answer of %s is over 1 GiB: select less",
				 server->url);
	return error_set(err, -EAGAIN, "cannot reach %s: %s", server->url, problem);
}

static bool is_among(int code, const int *codes)
{
	while (*codes && *codes != code)
		codes++;
	return *codes;
}

static int explain_refusal(struct clickhouse *server, long status, struct error *err)
{
	// An unknown user, a wrong password or none, and the same in later releases.
	static const int unwelcome[] = { 192, 193, 194, 516, 0 };
	static const int missing[] = { 60, 81, 0 }; // a table, a database
	// Timeouts, too many queries, parts or bytes, and shards, replicas or ZooKeeper out of
	// reach.
	static const int passing[] = { 32,  159, 202, 209, 210, 225, 241, 242,
				       243, 252, 279, 285, 319, 999, 0 };

	put_uint(&server->answer, '\0', 1);
	char *text = (char *)server->answer.items;
	text[MIN(strcspn(text, "\n"), SHOWN_BYTES)] = '\0';
	server->exception = strncmp(text, "Code: ", 6) == 0 ? (int)strtol(text + 6, NULL, 10) : 0;
	if (is_among(server->exception, unwelcome) || status == 401)
		return error_set(
			err, -EACCES,
			"%s refuses the user or password\n"
			"  give them with --user and --password-file, or CLICKHOUSE_USER and CLICKHOUSE_PASSWORD",
			server->url);
	if (!server->exception)
		return error_set(
			err, status >= 500 || status == 429 ? -EAGAIN : -EPROTO,
			"%s answers with HTTP status %ld, and not as ClickHouse's HTTP port does",
			server->url, status);
	int code = is_among(server->exception, passing)	  ? -EAGAIN
		   : is_among(server->exception, missing) ? -ENOENT
							  : -EIO;
	const char *reason = strstr(text, "DB::");
	return error_set(err, code, "%s says: %s (code %d)", server->url, reason ?: text,
			 server->exception);
}

static int post(struct clickhouse *server, const char *parameters, const void *body, size_t size,
		struct curl_slist *headers, struct error *err)
{
	AUTO(array_cleanup) text_buffer url = { 0 };
	sql_add(&url, "%s?" SETTINGS "%s", server->url, parameters);
	SET(server, URL, url.items);
	SET(server, HTTPHEADER, headers);
	SET(server, POSTFIELDSIZE_LARGE, (curl_off_t)size);
	SET(server, POSTFIELDS, body);
	server->answer.count = 0;
	server->exception = 0;
	CURLcode code = libcurl.easy_perform(server->curl);
	if (code != CURLE_OK)
		return explain_no_answer(server, code, err);
	long status = 0;
	libcurl.easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
	return status == 200 ? 0 : explain_refusal(server, status, err);
}

int clickhouse_run(struct clickhouse *server, const char *statement, struct error *err)
{
	return post(server, "", statement, strlen(statement), NULL, err);
}

int clickhouse_insert(struct clickhouse *server, const char *table, const byte_buffer *rows,
		      struct error *err)
{
	if (!rows->count)
		return 0;
	size_t room = libdeflate_gzip_compress_bound(server->compressor, rows->count);
	AUTO_FREE void *body = malloc(room);
	if (!body)
		return error_no_memory(err);
	size_t size =
		libdeflate_gzip_compress(server->compressor, rows->items, rows->count, body, room);
	AUTO(array_cleanup) text_buffer query = { 0 };
	sql_add(&query, "&query=INSERT+INTO+%%60%s%%60.%s+FORMAT+RowBinary", server->database,
		table);
	int result = post(server, query.items, body, size, server->gzip_header, err);
	// Anything else that answers 200 has stored nothing.
	struct cursor answer = clickhouse_answer(server);
	return result ?: clickhouse_check_answer(server, &answer, err);
}

int clickhouse_check_answer(const struct clickhouse *server, const struct cursor *answer,
			    struct error *err)
{
	if (!answer->failed && !answer->left)
		return 0;
	return error_set(err, -EPROTO, "%s does not answer as ClickHouse's HTTP port does",
			 server->url);
}

// The JSON API, apart from HTTP: the server and the HTML export both ask it. docs/dashboard.md has
// the parameters and keys.
#pragma once

#include <stdio.h>

#include "client/analysis/flame.h"
#include "client/report/view.h"
#include "client/web/query.h"

// Writes the answer to `name`?`query_text`. Returns -ENOENT for an unknown name, -EINVAL for a bad
// parameter, and -ENODATA if the recording lacks the events.
int api_answer(struct source *source, const char *name, const char *query_text, FILE *out,
	       struct error *err);

// The keys that change while a source is loaded or followed.
json_t *api_progress(const struct source *source);
json_t *api_loss(const struct loss *loss);

// Scans with the view's pass, which is new, and adds the table of `threads` to its page.
int api_write_threads(struct view *view, const struct query *query, enum group_by by, int64_t limit,
		      struct error *err);

// The rest is for the files that answer.
struct api_call {
	const parameters *parameters;
	struct query query;
	int by; // enum group_by
	int64_t limit; // of a table's rows; 0 for all
	struct view view; // Its pass is new, and its page has the range and the losses.
	FILE *out;
};

// Indexes the whole recording first, unless `partial` asks for what there is.
int api_wait(struct source *source, const parameters *list, struct error *err);

// Opens a table, with KEY_count beside it. Returns how many rows to write.
size_t api_begin_table(struct view *view, const char *key, size_t count, int64_t limit);

// Prints the page. Unless it is NULL, `rest` then adds members that are too many for jansson,
// each after a comma.
int api_print(struct api_call *call, void (*rest)(void *context, FILE *out), void *context,
	      struct error *err);

int api_flame(struct api_call *call, struct error *err);
int api_function(struct api_call *call, struct error *err);
int api_functions(struct api_call *call, struct error *err);
int api_heat(struct api_call *call, struct error *err);
int api_io(struct api_call *call, struct error *err);
int api_threads(struct api_call *call, struct error *err);
int api_timeline(struct api_call *call, struct error *err);
int api_waits(struct api_call *call, struct error *err);

// Reads `view`, and fills a profile that tells threads apart only as `roots` does. The pass is new.
int api_scan_profile(const struct api_call *call, const struct query *query, enum flame_roots roots,
		     struct pass *pass, struct profile *profile, struct error *err);

// The names that select a range and threads.
#define SELECTING " partial since until ids thread pid cgroup "

// The parameters of a request to the API. A bad one gives -EINVAL and a message that names it.
#pragma once

#include <event2/keyvalq_struct.h>

#include "client/web/source.h"

typedef struct evkeyvalq parameters;

// `known` lists the names that may occur, each between spaces.
int parameters_parse(parameters *list, const char *text, const char *known, struct error *err);
void parameters_deinit(parameters *list);

const char *parameter_text(const parameters *list, const char *name); // or NULL

// These leave the target as it is if the parameter is missing.
int parameter_count(const parameters *list, const char *name, int64_t low, int64_t high,
		    int64_t *count, struct error *err);
int parameter_choice(const parameters *list, const char *name, const char *const *choices,
		     int *choice, struct error *err);

// Calls `take` with each word of a list that commas separate. It returns false for a bad one.
int parameter_words(const parameters *list, const char *name,
		    bool (*take)(void *context, const char *word), void *context,
		    struct error *err);

// A range and threads. Zeroed, it can be released.
struct query {
	struct source *source;
	struct selection selection; // only the range, and the source's minimum
	struct index_query in_index;
	ARRAY(bool) threads;
};

// Reads since, until, ids, thread, pid and cgroup, each with `prefix` before its name.
int query_parse(struct query *query, struct source *source, const parameters *list,
		const char *prefix, struct error *err);
void query_deinit(struct query *query);

// For all threads.
struct query query_of_range(struct source *source, int64_t since, int64_t until);

static inline int query_scan(const struct query *query, struct pass *pass, struct error *err)
{
	return time_index_scan(query->source->index, &query->in_index, pass, err);
}

// Returns the thread that has this id in the API, or 0.
uint32_t query_find_thread(struct source *source, const char *id);

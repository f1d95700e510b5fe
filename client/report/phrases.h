// Threads, waits and calls, in words. As with units, the macros give strings that last until the
// end of the statement.
#pragma once

#include "client/analysis/functions.h"
#include "client/analysis/waits.h"

struct phrase {
	char text[400];
};

struct phrase phrase_printf(const char *format, ...) PRINTF_LIKE(1);
void phrase_add(struct phrase *phrase, const char *format, ...) PRINTF_LIKE(2);

// Cuts text to a number of columns, with an ellipsis.
struct phrase phrase_cut(const char *text, size_t columns);

// A function's name without its template and call arguments.
struct phrase phrase_function(const struct model *model, uint32_t function);
struct phrase phrase_marked_function(const struct model *model,
				     uint32_t function); // "schedule [k]"

// "lookup < parse_line"
struct phrase phrase_callers(const struct model *model, const struct function_figures *figures);

// "… > cache_get > pthread_mutex_lock": as much of the inner end as fits. Frames without names
// give way to those that have one.
struct phrase phrase_frames(const struct model *model, const frame_list *frames, size_t columns);

// The same for call_path_own().
struct phrase phrase_call_path(const struct model *model, uint32_t stack, size_t columns);

struct phrase phrase_wait(const struct model *model, uint32_t wait_object); // "futex cache_lock"
// "read pipe:[7] +2" for three objects, cut to fit.
struct phrase phrase_site(const struct model *model, const struct wait_figures *site,
			  size_t columns);
struct phrase phrase_waiting(const struct model *model,
			     uint32_t wait_object); // "blocked on futex …"

struct phrase phrase_group(const struct model *model, enum group_by by,
			   uint32_t group); // "cc1 17429"
struct phrase phrase_pool_glob(const struct model *model, uint32_t pool); // "worker-*"
struct phrase phrase_actor(const struct pass *pass, uint32_t actor);
struct phrase phrase_crowd(const struct pass *pass,
			   const struct crowd *crowd); // "5 worker threads"
struct phrase phrase_rival(const struct pass *pass,
			   const struct crowd *crowd); // "behind cc1 17429"
struct phrase phrase_command(const struct team *team, size_t columns); // "cc1 -quiet tables.c"

#define PHRASE(...) (phrase_printf(__VA_ARGS__).text)

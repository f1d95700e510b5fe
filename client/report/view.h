// What the screens share: a pass over the selection, and the parts that several of them show.
#pragma once

#include "base/clock.h"
#include "client/analysis/functions.h"
#include "client/analysis/io_stats.h"
#include "client/analysis/thread_times.h"
#include "client/analysis/waits.h"
#include "client/report/phrases.h"
#include "client/report/report.h"
#include "client/text/units.h"

#define WAIT_COLUMNS 28

struct view {
	struct recording *recording;
	const struct model *model;
	const struct selection *selection;
	const struct report_options *options;
	struct page *page;
	struct pass pass;
};

struct view view_of(struct recording *recording, const struct selection *selection,
		    const struct report_options *options, struct page *page);
void view_deinit(struct view *view);

// Fails with a message that says what the file does hold, unless it has one of these HAS_* flags.
int view_require(const struct view *view, uint32_t flags, const char *purpose, struct error *err);

// Runs the pass, then writes the file, its range and its losses: a line, and view_heading() in
// JSON.
int view_scan(struct view *view, struct error *err);
void view_heading(struct view *view);
uint64_t view_lost(const struct view *view);
struct phrase view_losses(const struct view *view); // "no events lost"

bool view_is_of_system(const struct view *view);
bool view_is_of_command(const struct view *view); // Its scope is the COMMAND that it ran.
bool view_has_times(const struct view *view); // Imported totals have none.

enum group_by view_by(const struct view *view, enum group_by usual);
size_t view_limit(const struct view *view, size_t usual);

// A time since the recording's start, as --since takes it.
struct unit_text view_offset(const struct view *view, int64_t time, int64_t resolution_ns);

// Suggests `profctl VERB FILE WORDS...`, with the user's range unless the words have one.
#define VIEW_NEXT(view, verb, ...) view_next(view, verb, (const char *const[]){ __VA_ARGS__, NULL })
void view_next(struct view *view, const char *verb, const char *const *words);
void view_next_why(struct view *view, uint32_t thread, int64_t start, int64_t end);

// Cells. Headings and keys are as in page.h.
void cell_time(struct view *view, const char *heading, const char *key, int64_t time);
void cell_group(struct view *view, const char *heading, enum group_by by, uint32_t group);
void cell_crowd(struct view *view, const struct crowd *crowd); // JSON only
void cell_function(struct view *view, const char *heading, uint32_t function);
void cell_wait_object(struct view *view, const char *heading, uint32_t wait_object);
void cell_stack(struct view *view, uint32_t stack); // JSON only
// The screen gets the column IN, less a last frame that repeats the wait or crowds out its caller.
void cell_wait_stack(struct view *view, uint32_t wait_object, uint32_t stack, size_t columns);
void cell_state_times(struct view *view, const struct time_figures *row); // JSON only
void cell_requests(struct view *view, const struct io_figures *row);
// P50, P99 and MAX; JSON also gets when the maximum began.
void cell_percentiles(struct view *view, const struct histogram *lengths, bool on_screen);
void cell_distribution(struct view *view, const char *key,
		       const struct histogram *lengths); // JSON only

const char *group_heading(enum group_by by); // "THREAD"

// Parts: tables of at most `limit` rows, or all with 0, and remarks.
void part_functions(struct view *view, const struct profile *profile,
		    const function_table *functions, size_t limit);
struct comparison;
void part_function_changes(struct view views[2], const struct comparison *comparison);
void part_stacks(struct view *view, const struct profile *profile, size_t limit);
void part_wait_sites(struct view *view, const wait_table *sites, size_t limit);
void part_histogram(struct view *view, const char *heading, const struct histogram *lengths);
void part_uncertainty(struct view *view, const struct time_figures *total);
// Says what spoils stacks and names, if much does. Returns "99.6% of stacks whole, ...", or "".
struct phrase part_stack_quality(struct view *view, const struct profile *profile);

int overview_write(struct view *view, struct error *err);
int profile_view_write(struct view *view, enum profile_view kind, struct error *err);
int sched_view_write(struct view *view, struct error *err);
int io_view_write(struct view *view, struct error *err);
int procs_view_write(struct view *view, struct error *err);

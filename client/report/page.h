// A screen, or the same figures as JSON. A report states each figure once, with a heading for the
// screen and a key for JSON. Either can be NULL, and then the figure is left out there.
//
//	size_t shown = page_table(page, "threads", count, limit);
//	for (size_t i = 0; i < shown; i++) {
//		page_row(page);
//		page_text(page, "THREAD", "name", name);
//		page_duration(page, "CPU", "run_ns", run_ns);
//	}
//	page_end(page);
#pragma once

#include <stdint.h>

#include "client/text/json.h"
#include "client/text/table.h"

#define PAGE_MAX_DEPTH 12

struct page {
	FILE *out; // NULL for JSON
	size_t indent; // of tables and lines
	bool omits_hidden; // A table does not say how many rows it leaves out.

	json_t *root;
	struct page_level {
		json_t *list, *object;
		size_t rows, hidden;
	} levels[PAGE_MAX_DEPTH];
	size_t depth;
	struct table table;
	size_t table_depth;
	bool begun, owes_gap, has_next;
};

struct page page_for_text(FILE *out);
struct page page_for_json(void); // The result is in `root`.
void page_deinit(struct page *page);

// Each of these is closed by page_end(). A table gives how many of its rows to show: all if `limit`
// is 0. A screen has one table open at a time.
size_t page_table(struct page *page, const char *key, size_t count, size_t limit);
void page_object(struct page *page, const char *key);
void page_row(struct page *page);
void page_end(struct page *page);

void page_text(struct page *page, const char *heading, const char *key, const char *text);
void page_count(struct page *page, const char *heading, const char *key, uint64_t count);
void page_duration(struct page *page, const char *heading, const char *key, int64_t ns);
void page_bytes(struct page *page, const char *heading, const char *key, uint64_t bytes);
void page_id(struct page *page, const char *heading, const char *key, int64_t id); // 0 is none
void page_real(struct page *page, const char *heading, const char *key, double number);
void page_flag(struct page *page, const char *key, bool flag);
void page_unknown(struct page *page, const char *heading, const char *key);

// A cell for the screen that is never cut.
void page_chart(struct page *page, const char *axis, const char *chart);

// JSON gets the part itself.
void page_share(struct page *page, const char *heading, const char *key, int64_t part,
		int64_t whole);

// A number, and how the screen writes it.
void page_number(struct page *page, const char *heading, const char *key, int64_t number,
		 const char *text);

// Takes over `value`.
void page_json(struct page *page, const char *key, json_t *value);

// For the screen only. A gap is one empty line, if anything follows. Long lines are wrapped.
void page_line(struct page *page, const char *format, ...) PRINTF_LIKE(2);
void page_gap(struct page *page);

// Suggests a command to paste: profctl, then these words, which end with NULL.
void page_next(struct page *page, const char *const *words);

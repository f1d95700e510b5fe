// Remembers what code came to which addresses, and when: for code that is made at run time, where
// later code can take the place of earlier.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

struct code_span {
	uint64_t start;
	int64_t time;
	uint32_t size;
	uint32_t offset, length; // where its owner keeps the name
	uint32_t older; // the next span in its chain, plus 1
};

// A zeroed history is empty.
struct code_history {
	ARRAY(struct code_span) spans;
	uint32_t *chains;
};

void code_history_deinit(struct code_history *history); // Leaves it empty and usable.

// Spans come in order of time; one that does not is taken to be as late as the last. Returns 0, or
// -ENOMEM, also once it holds eight million.
int code_history_add(struct code_history *history, struct code_span span);

// For spans that have gaps: says whether there is code at the address that is being looked up.
typedef bool code_span_check(const struct code_span *span, void *context);

// Gives the last span to hold `address` by `time`, or else the first to hold it afterwards, since
// code runs before it is announced; or NULL. `until_ret` gets the time of the span that replaced
// it, or INT64_MAX. `check` can be NULL.
const struct code_span *code_history_find(const struct code_history *history, uint64_t address,
					  int64_t time, code_span_check *check, void *context,
					  int64_t *until_ret);

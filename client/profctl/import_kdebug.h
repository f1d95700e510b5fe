// Makes a recording of a raw kdebug file. `profilerd --replay` decodes it, as a child of the
// caller's, and this side records that stream as it would a live one.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

// Whether a file that begins with these bytes is one, of any version.
bool import_is_kdebug(const void *start, size_t size);

struct kdebug_totals {
	int64_t duration_ns;
	uint64_t events, lost;
};

int import_kdebug(const char *input, const char *output, struct kdebug_totals *totals_ret,
		  struct error *err);

// Makes a recording of a raw kdebug file. `profilerd --replay` decodes it, as a child of the
// caller's, and this side records that stream as it would a live one.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

// Whether a file that begins with these bytes is one, of any version.
bool import_is_kdebug(const void *start, size_t size);

int import_kdebug(const char *input, const char *output, struct error *err);

// Where `export` and `fleet` put an export.
#pragma once

#include "client/export/export.h"

// Writes to stdout if `path` is NULL. A failure leaves no half-written file.
int export_output(const struct export_format *format, const struct export_job *job,
		  const char *path, struct error *err);

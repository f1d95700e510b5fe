// The dashboard as one file: the page, and the answers that it needs for the whole selection.
#pragma once

#include <stdio.h>

#include "client/web/source.h"

// The source is complete.
int html_write(struct source *source, FILE *out, struct error *err);

// The screen that follows `record` and `stop`.
#pragma once

#include <stdio.h>

#include "client/store/recording.h"

// Reads the whole of a finished recording. The commands that it suggests name recording_path().
int summary_print(struct recording *recording, FILE *out, struct error *err);

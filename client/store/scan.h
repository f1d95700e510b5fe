// Runs analyses over a recording.
#pragma once

#include "client/analysis/pass.h"
#include "client/store/recording.h"

// Feeds the pass what its observers need from the range of its selection, and finishes it.
int recording_scan(struct recording *recording, struct pass *pass, struct error *err);

// The same, but it reads on for a while to see how the open waits end: see pass_begin_overtime().
int recording_scan_with_overtime(struct recording *recording, struct pass *pass, struct error *err);

// Runs analyses over a recording.
#pragma once

#include "client/analysis/pass.h"
#include "client/store/recording.h"

// Feeds the pass what its observers need from the range of its selection, and finishes it.
int recording_scan(struct recording *recording, struct pass *pass, struct error *err);

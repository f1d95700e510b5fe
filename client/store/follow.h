// Keeps up with a recording that is still being written.
#pragma once

#include "client/store/recording.h"

// Adds what has been committed since the last call to a recording whose last segment is loaded.
// The ids of the model stay valid; info.end_time moves on, and info.start_time too when old events
// have expired. A reader whose range ends at TIME_NEVER can then go on, even after its last batch.
// After a failure, only close the recording. Returns 1 if anything has changed, else 0.
int recording_follow(struct recording *recording, struct error *err);

// Saves a part of a recording as a new one, which holds nothing else.
#pragma once

#include "client/model/selection.h"
#include "client/store/recording.h"

// The range is clipped to the recording's. Threads outside the selection become stand-ins, and
// the ancestors of those inside lose their arguments. Rows are copied as the model has them now.
int recording_save(struct recording *recording, const struct selection *selection, const char *path,
		   struct error *err);

// Opens the recording that a command reads.
#pragma once

#include "client/model/selection.h"
#include "client/profctl/command.h"
#include "client/store/recording.h"

#define DEFAULT_RECORDING "profile.db"

// `name` is a file, the name of a running recording, or NULL for the default file. Applies the
// selection options and loads their range; the selection points into `invocation`. Fails if they
// select no time or no thread. Says on stderr if the file is unfinished.
int input_open(const struct invocation *invocation, const char *name,
	       struct recording **recording_ret, struct selection *selection_ret,
	       struct error *err);

// For a command that reads a FILE or listens live. Each refuses the options of the other way.
int input_refuse_capture(const struct invocation *invocation, struct error *err);
int input_select_live(const struct invocation *invocation, struct selection *selection_ret,
		      struct error *err);

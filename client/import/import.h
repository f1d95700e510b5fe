// Turns another program's file into a model and its events. The file is not trusted.
//
// A reader checks all of its input before it gives the first event, so a file that is refused has
// had no effect.
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "client/model/event_list.h"
#include "client/model/model.h"

// The caller sets the first four members.
struct import {
	const char *name; // of the input, for messages
	struct model *model; // new; the reader sets its info before the first batch
	int64_t interval_ns; // that a sample stands for, where the input does not say
	int (*take)(struct import *import, const struct event_batch *batch, struct error *err);

	char shortfall[200]; // why the input ends early; or ""
	uint64_t skipped; // events of kinds that mean nothing here

	struct event_list events;
	int result;
	struct error *err;
};

bool import_is_haiku(struct cursor input);
int import_haiku(struct import *import, struct cursor input, struct error *err);
int import_folded(struct import *import, struct cursor input, struct error *err);

// For readers. Events go between the first call and the last, which reports any failure.
void import_begin(struct import *import, struct capture_info info, struct error *err);
void import_add(struct import *import, struct event event);
int import_end(struct import *import);

// One process's images, changed a mapping at a time.
#pragma once

#include "kernel-bridge/linux/mapping.h"
#include "kernel-bridge/linux/task.h"

struct capture;

// Makes sure that image_set_apply() will not have to wait for the mapping's file. Returns false if
// that needs an errand to finish first.
bool image_set_prepare(struct capture *capture, struct process *process,
		       const struct mapping *mapping);
// Replaces what the mapping overlaps, unless that is newer.
void image_set_apply(struct capture *capture, struct process *process,
		     const struct mapping *mapping);
// Removes the images that no mapping has confirmed since `time`.
void image_set_remove_older(struct capture *capture, struct process *process, int64_t time);

// `model` need not be in any set.
int image_set_add_copy(struct capture *capture, struct process *process, const struct image *model,
		       const char *path);
void image_set_inherit(struct capture *capture, struct process *process,
		       const struct process *creator);
void image_set_clear(struct capture *capture, struct process *process); // without events
